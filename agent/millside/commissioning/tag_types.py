"""Which types of tag can do a key's job. `tags check` refuses, and `--propose` never offers, any other."""

from collections.abc import Sequence

from millside.core.line import Line
from millside.plc.driver import TagType
from millside.plc.inspection import FLAGS, NUMBERS, unfit_output, unfit_trigger
from millside.plc.layout import choices
from millside.plc.values import INTEGERS
from millside.text import number_in

TEXT = ("String", "ByteString")
ACCEPTED = {  # any other key takes a flag, a number or text
    "begin": tuple(INTEGERS),
    "ack.sequence": tuple(INTEGERS),
    "coil_id": (*NUMBERS, *TEXT),
    "result.coil_id": (*NUMBERS, *TEXT),
    "fallback": FLAGS,
    "ack.accepted": FLAGS,
    "heartbeat": (*FLAGS, *TEXT, "DateTime"),
}
TRIGGER_VALUES: dict[str, int | str] = {"Boolean": False, **dict.fromkeys(INTEGERS, 0)}


class TypeRules:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.values = {f"inputs.{name}": tag for name, tag in line.plc.inputs.items()}
        self.values |= {f"result.{name}": tag for name, tag in line.plc.result_tags.items()}
        self.words = {f"inputs.{name}": words for name, words in choices(line).items()}

    def unfit(self, key: str, kind: TagType) -> str | None:
        """Why a tag of this type cannot serve this key under `plc`, such as inputs.speed."""
        section, _, name = key.partition(".")
        if section == "outputs":
            return unfit_output(name, kind)
        value = self.values.get(key)
        characters = kind.name == "Byte" and kind.length is not None and (not value or value.index is None)
        held = "String" if characters else kind.name
        if held not in ACCEPTED.get(key, (*FLAGS, *TEXT)):
            return f"is {held}, which cannot hold the {name or key}"
        if key == "trigger":
            return unfit_trigger(self.line, TRIGGER_VALUES.get(held, "text"), answering=True)
        if value and held in TEXT and value.index is None:
            return f"is {held}, and its `range` needs a number" if value.range else None
        return never_a_word(self.words.get(key, [])) if value and not value.map else None


def never_a_word(words: Sequence[str]) -> str | None:
    """For a tag that holds a number, and is held against these."""
    if not words or any(number_in(word) is not None for word in words):
        return None
    return (
        f"holds a number, which is never {' or '.join(words[:3])}: "
        f"say what each code means, such as `map: {{1: {words[0]}}}`"
    )
