import re

import click
import pytest
import yaml

from millside.cli import millside as cli
from millside.core.line import Line
from millside.errors import MillsideError
from millside.linefile import load_line
from millside.system.files import shipped_folder
from tests.docs import PAGES, ROOT, fences, line_file, millside_calls, prose, shell_lines
from tests.support.agent import merged

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def check_call(words, whole, command=cli):
    """Parses without running. A mention in the text need not be `whole`, and may say on|off."""
    context = click.Context(command, help_option_names=["-h", "--help"])
    if isinstance(command, click.Group) and words and not words[0].startswith("-"):
        for name in re.split(r"\\?\|", words[0]):
            if not name.isupper():
                chosen = command.get_command(context, name)
                assert chosen, f"there is no command {name}"
                check_call(words[1:], whole, chosen)
        return
    if isinstance(command, click.Group) and "show" in command.commands:
        command = command.commands["show"]
    parameters = command.get_params(context)
    if not whole:
        known = {name for parameter in parameters for name in (*parameter.opts, *parameter.secondary_opts)}
        assert {word.partition("=")[0] for word in words if re.match("--[a-z]", word)} <= known
        return
    given, extra, _ = command.make_parser(context).parse_args(list(words))
    assert not extra
    for parameter in parameters:
        values = given.get(parameter.name)
        present = isinstance(values, str | list | tuple) and values
        assert present or not parameter.required or given.get("help") is True, f"{parameter.name} is missing"
        if present and not isinstance(parameter.type, click.Path | click.File | click.Tuple):
            for value in [values] if isinstance(values, str) else values:
                parameter.type.convert(value, parameter, context)


@each_page
def test_every_command_shown_is_one_that_the_program_takes(page):
    shown = [(words, True) for row in shell_lines(page) for words in millside_calls(row)]
    shown += [(text.split(), False) for text in re.findall(r"`(?:sudo )?millside ([^`]+)`", prose(page))]
    wrong = []
    for words, whole in shown:
        try:
            check_call(words, whole)
        except (AssertionError, click.UsageError) as error:
            wrong.append(f"millside {' '.join(words)}: {error}")
    assert wrong == []


@pytest.mark.parametrize(
    "row",
    ["tags chek", "doctor --jason", "init mill", "compile model", "status now", "tags browse --limit x"],
)
def test_a_wrong_command_would_be_noticed(row):
    (words,) = millside_calls(f"echo 1 | sudo X=1 .venv/bin/millside {row} > out  # comment")
    with pytest.raises((AssertionError, click.UsageError)):
        check_call(words, whole=True)


@each_page
def test_every_line_file_shown_loads_alone_or_over_a_shipped_one(page, tmp_path):
    bases = [yaml.safe_load(path.read_text()) for path in sorted(shipped_folder("configs").glob("*.yaml"))]
    for text in fences(page, "yaml"):
        shown, errors = yaml.safe_load(text), []
        if isinstance(shown, dict) and shown.keys() & Line.model_fields.keys():
            for base in [{}] if "line" in shown else bases:
                (tmp_path / "line.yaml").write_text(yaml.safe_dump(merged(base, shown)))
                try:
                    load_line(tmp_path / "line.yaml")
                    break
                except MillsideError as error:
                    errors.append(str(error))
            else:
                pytest.fail("\n".join([text, *errors]))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if str(page.relative_to(ROOT)) not in readme] == []


def test_the_line_file_reference_is_what_the_schema_says():
    assert line_file.PAGE.read_text() == line_file.page(), "run: python -m tests.docs.line_file"
    assert re.findall(r"(?m)^\| (`\w+`).*\|  \|$", line_file.page()) == [], "these keys need a docstring"
