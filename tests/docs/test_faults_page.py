"""docs/reference/faults.md is written from the fault table: `python -m tests.docs.test_faults_page`."""

from millside.core.faults import Fault
from tests.support import ROOT

PAGE = ROOT / "docs" / "reference" / "faults.md"
HEAD = """# Faults

Each answer carries one of these as its reason: the code in the PLC, and the name on MQTT. Those whose NAMUR
NE 107 status is not good also stand as alarms, which are raised and cleared on change. The agent's own status
is that of its most severe alarm.

"Formula" means that the formula answers if its own inputs are good, and that nothing does otherwise. A fault
holds for this coil only, or stands until its cause ends, or is latched until a person resets it.

| Code | Name | What happened | Effect | Scope | NE 107 | What to do |
|---|---|---|---|---|---|---|
"""


def page():
    status = {fault: fault.health.name.lower().replace("_", " ") for fault in Fault}
    return HEAD + "".join(
        f"| {f.code} | `{f.key}` | {f.text} | {f.consequence} | {f.scope} | {status[f]} | {f.action} |\n"
        for f in sorted(Fault, key=lambda fault: fault.code)
    )


def test_the_page_is_the_table():
    assert PAGE.read_text() == page()


def test_no_code_is_used_twice():
    assert len({fault.code for fault in Fault}) == len(Fault.__members__)


if __name__ == "__main__":
    PAGE.write_text(page())
