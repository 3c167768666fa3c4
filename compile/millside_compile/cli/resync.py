from pathlib import Path

import click

from millside.cli.options import PATH, encoding_option, line_option, note
from millside.core.line import Line
from millside.errors import MillsideError


@click.command()
@click.argument("file", type=PATH)
@line_option
@encoding_option
def resync(file: Path, line: Line) -> None:
    """Load the bars of the running roll campaign, so that the model answers again after bars were missed.

    FILE is a history table like the one that `train` reads, with `coil_id`. It must have every bar from the
    roll change up to now; other campaigns in it are ignored. It takes effect at the next bar.
    """
    from millside.journal.database import Journal
    from millside.journal.switches import shell_user
    from millside.laws.bending.memory import MillMemory
    from millside.service.alarms import Alarms
    from millside.service.recorder import Recorder
    from millside_compile.features.resync import read_campaign
    from millside_compile.tables import read_table

    if not (line.history_rules.campaign and line.results):
        raise MillsideError("this line keeps no roll campaign: that takes setpoint.campaign and plc.result")
    table = read_table([file], text=["coil_id"])
    for remark in table.notes:
        note(remark)
    Journal(line.state_dir).close()  # says so if the agent has never run here
    recorder = Recorder(line, Alarms())
    with recorder.opened() as journal:
        memory = recorder.state.recent
        mill = memory.law_memory
        assert isinstance(mill, MillMemory)
        record = read_campaign(table, memory, mill.campaign, shell_user())
        mill.note_resync(record)
        if lacking := mill.campaign.first_hole():
            raise MillsideError(f"the file ends too early: it lacks {lacking.id}, or bars before it")
        journal.append(record)
    click.echo(f"Loaded {len(record.bars)} bars of campaign {record.campaign}. Its history is whole again.")
