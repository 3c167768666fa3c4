"""The `millside` command. Each subcommand is imported only when it runs, so that the quick ones are quick."""

import os
import sys
from importlib import import_module

import click

from millside.errors import MillsideError

# heading -> command -> (module, the extra that it needs, summary). The function has the command's name.
COMMANDS: dict[str, dict[str, tuple[str, str, str]]] = {
    "Try it": {
        "demo": ("millside_sim.cli.demo", "demo", "Run both simulated lines end to end."),
        "simulate": (
            "millside_sim.cli.simulate",
            "compile",
            "Simulate a plant's history, closed loop or PLC.",
        ),
    },
    "In the office": {
        "train": ("millside_compile.cli.learning", "compile", "Fit a model on a history file."),
        "compare": ("millside_compile.cli.learning", "compile", "Score every model on a history file."),
        "compile": ("millside_compile.cli.compile", "compile", "Turn a model into a bundle."),
        "predict": ("millside_compile.cli.predict", "compile", "Run a bundle on a table."),
        "retrain": ("millside_compile.cli.retrain", "compile", "Challenge the running model with a new one."),
        "pack": ("millside_compile.cli.pack", "compile", "Build an offline installer for an IPC."),
    },
    "Commissioning": {
        "init": ("millside.cli.init", "", "Write a commented line file."),
        "tags": ("millside.cli.tags", "", "Browse, check and export PLC tags."),
        "cert": ("millside.cli.cert", "", "Show, trust and renew certificates."),
        "user": ("millside.cli.user", "", "Manage the logins of the web page and the OPC UA server."),
        "doctor": ("millside.cli.doctor", "", "Check all that the agent needs."),
        "steptest": ("millside.cli.steptest", "", "Measure what a setpoint really does."),
    },
    "At the line": {
        "run": ("millside.cli.run", "", "Run the agent."),
        "status": ("millside.cli.status", "", "Show how the agent is doing."),
        "fallback": ("millside.cli.fallback", "", "Switch to the formula, or back to the model."),
        "correction": (
            "millside.cli.correction",
            "",
            "Accept a shift of the plant, or reject a gauge's results.",
        ),
        "explain": ("millside.cli.explain", "", "Say why a coil got its setpoint."),
        "report": ("millside.cli.report", "", "Write a page on how a line has done."),
        "bundle": ("millside.cli.bundle", "", "Activate, roll back, list and sign bundles."),
        "results": ("millside_compile.cli.results", "", "Import results from a table, such as the lab's."),
        "replay": ("millside.cli.replay", "", "Decide a stretch of the journal again."),
        "backup": ("millside.cli.backup", "", "Copy the journal while the agent runs."),
        "export": ("millside.cli.export", "", "Write the journal as a table for `train`."),
    },
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for section in COMMANDS.values():
            if cmd_name in section:
                module, ctx.meta["extra"], _ = section[cmd_name]
                command: click.Command = getattr(import_module(module), cmd_name)
                return command
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, section in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(name, summary) for name, (_, _, summary) in section.items()])

    def invoke(self, ctx: click.Context) -> object:
        if sys.platform == "win32":
            raise click.ClickException("Millside needs Linux. On Windows, run it in WSL: `wsl --install`.")
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("MILLSIDE_TRACEBACK"):
                raise
            raise click.ClickException(_describe(error, ctx.meta.get("extra"))) from error


def _describe(error: Exception, extra: str | None) -> str:
    if isinstance(error, MillsideError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and extra:
        return f"this needs the [{extra}] extra ({error.name} is missing): pip install '.[{extra}]'"
    if isinstance(error, PermissionError) and not extra:
        return f"{error.filename}: {error.strerror}; on an installed line, run this with sudo"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return f"unexpected {type(error).__name__}: {error} (set MILLSIDE_TRACEBACK=1 for the details)"


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="millside")
def millside() -> None:
    """Per-coil setpoints for steel lines: train a model, compile it, and answer a PLC.

    Exit codes: 0 done, 1 failed, 2 wrong usage.
    """


def main() -> None:
    millside(sys.argv[1:], prog_name="millside")
