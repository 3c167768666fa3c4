"""docs/reference/faults.md is written from the fault table: `python -m tests.docs.test_faults_page`."""

from millside.core.faults import THEN_RESET, Fault
from tests.support import ROOT

PAGE = ROOT / "docs" / "reference" / "faults.md"
HEAD = """# Faults

Each answer carries one of these as its reason: the code in the PLC, and the name on MQTT. Those with a NAMUR
NE 107 status are also alarms: F is failure, C function check, S out of specification, and M maintenance
required. The most severe gives the agent's status.

"Formula" means that the formula answers if its own inputs are good, and that nothing does otherwise. A
standing fault ends with its cause. Once a latched one is dealt with, reset it on the web page or with
`millside fallback reset`.

| Code | Name | What happened | Effect | Scope | NE 107 | What to do |
|---|---|---|---|---|---|---|
"""
LETTERS = {"GOOD": "", "FAILURE": "F", "FUNCTION_CHECK": "C", "OUT_OF_SPECIFICATION": "S"}
LETTERS["MAINTENANCE_REQUIRED"] = "M"


def page():
    status = {fault: LETTERS[fault.health.name] for fault in Fault}
    action = {fault: fault.action.removesuffix(THEN_RESET) for fault in Fault}
    return HEAD + "".join(
        f"| {f.code} | `{f.key}` | {f.text} | {f.consequence} | {f.scope} | {status[f]} | {action[f]} |\n"
        for f in sorted(Fault, key=lambda fault: fault.code)
    )


def test_the_page_is_the_table():
    assert PAGE.read_text() == page()


def test_no_code_is_used_twice():
    assert len({fault.code for fault in Fault}) == len(Fault.__members__)


if __name__ == "__main__":
    PAGE.write_text(page())
