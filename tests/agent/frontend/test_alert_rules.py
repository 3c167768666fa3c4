import re

import pytest
import yaml

from millside.core.faults import Fault
from millside.frontend.metrics import FAULTS
from tests.support import ROOT

RULES = yaml.safe_load((ROOT / "configs/prometheus/alerts.yml").read_text())["groups"][0]["rules"]


def chooses(rule, row):
    """Whether one of the rule's selectors on the fault table takes this row."""
    for selector in re.findall(r"millside_(?:fault|alarm)\{(.*?)\}", rule["expr"]):
        tests = re.findall(r'(\w+)(=~|!=|=)"(.*?)"', selector)
        if all(bool(re.fullmatch(text, row[label])) == (sign != "!=") for label, sign, text in tests):
            return True
    return False


@pytest.mark.parametrize("fault", [fault for fault in Fault if fault.health], ids=lambda fault: fault.key)
def test_every_alarm_has_a_rule_and_one_that_stops_the_setpoints_is_critical(fault):
    (row,) = [labels for labels, _ in FAULTS if labels["reason"] == fault.key]
    fired = {rule["alert"]: rule["labels"]["severity"] for rule in RULES if chooses(rule, row)}
    assert fired.keys() - {"MillsideCoilsRefused"}
    if fault.consequence == "no answer":
        assert (
            fired["MillsideCoilsRefused" if fault.scope == "this coil" else "MillsideFailure"] == "critical"
        )
    assert not [rule for rule in RULES if f'"{fault.key}"' in rule["expr"]]
