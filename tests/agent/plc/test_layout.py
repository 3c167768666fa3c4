from pathlib import Path

from millside.linefile import parse_line
from millside.plc.layout import plc_tags
from tests.sim.plc.rigs import shipped_line
from tests.support.agent import line_settings, merged


def by_identifier(line, **options):
    return {f"s={tag.name}": tag for tag in plc_tags(line, **options)}


def changed(**changes):
    return parse_line(merged(line_settings(4840), changes), Path())


def test_inputs_that_share_an_array_are_one_tag_and_a_pattern_is_one_a_stand():
    tags = by_identifier(shipped_line("hsm"))
    assert (tags["s=Req.Thickness"].length, tags["s=Req.Thickness"].keys["inputs.h7"]) == (7, 6)
    assert (tags["s=F3.WorkRoll"].length, tags["s=F3.WorkRoll"].keys) == (None, {"inputs.Dw3": None})
    assert (tags["s=Rsp.Bending"].length, tags["s=Rsp.Bending"].direction) == (7, "write")


def test_a_node_with_two_jobs_and_two_spellings_is_one_tag_of_the_wider_type():
    tag = by_identifier(changed(plc={"trigger": "nsu=urn:plant:plc;s=CoilId"}))["s=CoilId"]
    assert (tag.kind, tag.node, list(tag.keys)) == (
        "STRING",
        "nsu=urn:plant:plc;s=CoilId",
        ["trigger", "coil_id"],
    )


def test_an_input_is_text_if_its_choices_are_words_or_the_caller_knows():
    inputs = {"product": "s=Product", "code": "ns=3;s=Code", "grade": "s=Grade"}
    line = changed(plc={"inputs": inputs}, setpoint={"only": {"product": ["GA"], "code": ["1", "2"]}})
    tags = by_identifier(line, text=["grade"])
    kinds = [tags[f"s={name}"].kind for name in ("Product", "Code", "Grade", "Speed")]
    assert (kinds, tags["s=Code"].node) == (["STRING", "DINT", "STRING", "REAL"], "ns=3;s=Code")
