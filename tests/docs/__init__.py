"""The manual as data. Commands stand in ```sh fences, and line files, whole or in part, in ```yaml fences."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"(?ms)^( *)```(\w*)\n(.*?)^ *```$")


def fences(page, language):
    found = FENCE.findall(page.read_text())
    return [re.sub(rf"(?m)^{indent}", "", text) for indent, kind, text in found if kind == language]


def prose(page):
    return FENCE.sub("", page.read_text())


def shell_lines(page):
    rows = [row for text in fences(page, "sh") for row in text.replace("\\\n", "").splitlines()]
    return [row for row in rows if row.strip() and not row.lstrip().startswith("#")]


def millside_calls(row):
    """The arguments of each `millside` in a line of shell."""
    lexer = shlex.shlex(row, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    calls, command = [], []
    for word in [*lexer, ";"]:
        if word and not word.strip("();<>|&"):
            while command and (command[0] == "sudo" or re.match(r"[A-Z_]+=", command[0])):
                del command[0]
            if command and Path(command[0]).name == "millside":
                calls.append(command[1:])
            command = []
        else:
            command.append(word)
    return calls
