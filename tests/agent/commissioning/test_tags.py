import asyncio
import csv
import json
import re

import blark
import pytest
import yaml
from asyncua import Server, ua
from click.testing import CliRunner

from millside.cli import millside as cli
from millside.commissioning import match_tags, written_tags
from millside.commissioning.access import visit
from millside.commissioning.check_tags import unit_slip
from millside.config.plc import Input
from millside.core.model_card import CardInput
from millside.linefile import load_line
from millside.plc.inspection import TypeRules
from millside.plc.layout import OPC_UA_TYPES, plc_tags
from millside.plc.opcua import browsing
from millside.plc.variables import Variable
from millside.system.files import shipped_folder
from tests.support import free_port

RUNNING = {
    "ReqSeq": ("Int32", 7),
    "Begin": ("Int32", 7),
    "CoilId": ("String", "C7"),
    "Speed": ("Float", 80),
    "Coating": ("Float", 100),
    "Thickness": ("Float", 1.5),
    "Measured": ("Float", 530),
}


def tags(path, *arguments):
    done = CliRunner().invoke(cli, ["tags", *map(str, arguments), "--config", str(path)])
    assert "unexpected" not in done.output, done.output
    return done


def checked(agent):
    done = tags(agent.path, "check", "--json")
    return done.exit_code, {row["key"]: row for row in json.loads(done.stdout)}


def test_check_shows_values_beside_the_training_range_and_writes_nothing_when_live(plc, agent, bundle):
    plc.start(RUNNING | {"Valid": ("Boolean", True)})
    code, rows = checked(agent.configure(bundle=str(bundle)))
    assert code == 0 and {row["level"] for row in rows.values()} == {"ok"}
    speed = rows["inputs.speed"]
    assert (speed["value"], speed["type"], speed["access"], speed["status"]) == (80, "Float", "rw", "Good")
    assert speed["trained"] == pytest.approx([50, 125], abs=0.5)
    assert re.search(r"inputs.speed +s=Speed +Float +rw +Good +80 +50", tags(agent.path, "check").stdout)
    assert plc.call("counts")["writes"] == 0 == plc.call("counts")["open"]


def test_check_names_every_bad_tag_at_once(plc, agent, bundle):
    faults = {
        "Speed": ("Float", 80, {"status": "BadSensorFailure"}),
        "Coating": ("Float", 50),
        "Thickness": ("Float", 1500),
        "Setpoint": ("Float", 0, {"readOnly": True}),
        "RspSeq": ("Float", 0),
        "Forces": ("Float", [1, 2, 3]),
        "Width": ("Float", 1.2, {"unit": "m"}),
    }
    plc.start(RUNNING | faults, absent=["AckSeq"])
    inputs = {"F{1..2}": "s=Forces", "width": {"node": "s=Width", "unit": "mm"}}
    code, rows = checked(agent.configure(bundle=str(bundle), plc={"inputs": inputs}))
    expected = {
        "inputs.speed": "BadSensorFailure",
        "inputs.thickness": "try scale: 0.001",
        "inputs.F1": "3 elements",
        "inputs.F2": "3 elements",
        "inputs.width": "in m, not mm",
        "outputs.setpoint": "not writable",
        "outputs.sequence": "cannot hold",
        "ack.sequence": "no such variable",
    }
    assert code == 1 and {key for key, row in rows.items() if row["level"] == "fail"} == set(expected)
    assert rows["inputs.coating"]["level"] == "warn"  # its physical range allows it
    for key, text in (expected | {"inputs.coating": "a factor of 2"}).items():
        assert text in rows[key]["note"]


def test_a_numeric_coil_id_cannot_be_the_trigger_of_a_line_that_is_answered(plc, agent):
    plc.start(RUNNING)
    code, rows = checked(agent.configure(plc={"coil_id": "s=ReqSeq"}))
    assert code == 1 and "counter of its own" in rows["trigger"]["note"]


def test_a_number_that_is_held_against_words_fails_until_its_codes_are_mapped(plc, agent):
    plc.start(RUNNING | {"Product": ("Int16", 2)})
    agent.configure(
        plc={"inputs": {"product": {"node": "s=Product"}}}, setpoint={"only": {"product": ["GA"]}}
    )
    code, rows = checked(agent)
    assert code == 1 and "never GA" in rows["inputs.product"]["note"]
    assert checked(agent.configure(plc={"inputs": {"product": {"map": {1: "GI", 2: "GA"}}}}))[0] == 0
    agent.configure(plc={"inputs": {"product": {"map": None}}}, setpoint={"only": {"product": [2]}})
    assert checked(agent)[0] == 0


@pytest.mark.parametrize(("answer", "trigger"), [("sequence", "s=RequestNo"), ("done", "s=RequestFlag")])
def test_only_types_that_the_check_accepts_are_proposed(plc, agent, tmp_path, answer, trigger):
    twins = {"RequestFlag": ("Boolean", False), "RequestNo": ("Int16", 7), "RequestTime": ("Float", 0)}
    twins |= {
        "Rsp.Sequence": ("Int16", 0),
        "Rsp.Sequence.Ok": ("Boolean", False),
        "Rsp.Done": ("Boolean", False),
    }
    twins |= {"Speed": ("String", "fast"), "Line.Speed": ("Float", 80), "Fallback": ("String", "")}
    plc.start(RUNNING | twins | {"Panel.Fallback": ("Boolean", False)}, absent=["ReqSeq", "RspSeq"])
    outputs = {"sequence": None} | {answer: f"s={answer}"}
    agent.configure(plc={"trigger": "s=Request", "begin": None, "outputs": outputs})
    out = tmp_path / "mapped.yaml"
    done = tags(agent.path, "browse", "--propose", "--out", out)
    assert done.exit_code == 0, done.output
    mapped = load_line(out).plc
    assert (mapped.trigger, mapped.inputs["speed"].node) == (trigger, "s=Line.Speed")
    assert tags(out, "check").exit_code == 0


def test_zeros_before_the_first_request_are_only_doubted(plc, agent):
    plc.start()
    code, rows = checked(agent)
    assert (code, rows["inputs.speed"]["level"]) == (0, "warn")


@pytest.mark.parametrize(
    "raw, scale, span, steady, advice",
    [
        (2000, 1, (15_000, 25_000), False, "scale: 9.81"),
        (20, 1, (15_000, 25_000), False, "scale: 1000"),
        (500, 4, (800, 1200), False, "really 1000 (one side for both), try scale: 2"),
        (733, 1, (458, 462), False, "offset: -273.15"),
        (1.58, 1, (1500, 1510), True, "scale: 1000"),
        (1580, 1, (1500, 1510), True, None),
        (1230, 1, (800, 1200), False, None),
        (1400, 1, (800, 1200), False, None),
    ],
)
def test_a_unit_slip_is_named_with_its_cure(raw, scale, span, steady, advice):
    spec = CardInput(name="x", low=span[0], high=span[1], steady=steady)
    said = unit_slip(raw, Input(node="s=x", scale=scale, range=(0.7 * span[0], 1.3 * span[1])), spec)
    assert advice in said if advice else said is None


@pytest.mark.parametrize(
    ("raw", "scale", "span"),
    [(105, 19.62, (0, 2500)), (105, 19.62, (10, 200)), (2060, 1, (0, 2500)), (2060, 1, None)],
)
def test_no_scale_is_advised_where_the_history_may_be_the_one_in_another_unit(raw, scale, span):
    said = unit_slip(raw, Input(node="s=x", scale=scale, range=span), CardInput(name="x", low=20, high=110))
    assert "really has 2060, give the history its `column_scale`" in said and "try scale" not in said


def test_browse_needs_only_an_address(plc, tmp_path):
    plc.start({"Note": ("String", "a\x1b[2Jb"), "Forces": ("Float", [1, "NaN"])}, oddType=True, shifted=True)
    path = tmp_path / "draft.yaml"
    path.write_text(f"plc: {{url: 'opc.tcp://127.0.0.1:{plc.port}', security: none, nonsense: 1}}")
    done = tags(path, "browse")
    assert "OddValue" in done.stdout and "\x1b" not in done.stdout and "ServerStatus" not in done.stdout
    assert "urn:plant:plc" in done.stderr
    found = json.loads(tags(path, "browse", "FORC", "--json").stdout)
    assert [(v["node"], v["length"], v["value"]) for v in found] == [
        (f"nsu=urn:plant:{name};s=Forces", 2, [1, "nan"]) for name in ("other", "plc")
    ]
    assert tags(path, "browse", "nothing").exit_code == 1
    for node in ("ns=2;s=Nowhere", "Nonsense"):
        assert "lists the node ids" in tags(path, "browse", "--under", node).stderr


def test_browse_gets_through_a_long_list_on_a_slow_plc_with_low_limits(plc, agent):
    plc.start({f"Many{k}": ("Int16", k) for k in range(1100)}, limits={"maxNodesPerBrowse": 20})
    plc.call("fault", readMs=1.6)  # a thousand values then take longer than the agent waits for a call
    assert len(json.loads(tags(agent.path, "browse", "many", "--json").stdout)) == 1100
    done = tags(agent.path, "browse", "--limit", 30, "--json")
    assert 0 < len(json.loads(done.stdout)) <= 30 and "Stopped after 30" in done.stderr


async def test_browse_ends_on_an_address_space_with_a_cycle(tmp_path):
    server, url = Server(), f"opc.tcp://127.0.0.1:{free_port()}"
    await server.init()
    server.set_endpoint(url)
    index = await server.register_namespace("urn:loop")
    outer = await server.nodes.objects.add_folder(f"ns={index};s=A", f"{index}:A")
    inner = await outer.add_folder(f"ns={index};s=B", f"{index}:B")
    await inner.add_variable(ua.NodeId(1001, index), f"{index}:Speed", 1.0)
    back = await server.nodes.objects.get_references(direction=ua.BrowseDirection.Forward)
    server.iserver.aspace[inner.nodeid].references.extend(back)  # its own API refuses to make a cycle
    _, line = written_tags.read_draft(tmp_path / "a.yaml", f"plc: {{url: '{url}', security: none}}")
    async with server, asyncio.timeout(60), visit(line) as driver:
        found, *_ = await browsing.find_variables(driver, (), None, 1000)
    assert [(v.node, v.path) for v in found] == [("nsu=urn:loop;i=1001", "A/B/Speed")]


def test_a_proposed_mapping_passes_the_check_and_leaves_the_line_file_alone(plc, agent, tmp_path):
    renamed = {'"DB"."LineSpeed"': ("Float", 80), "Strip_Thk": ("Float", 1.5)}
    plc.start(RUNNING | renamed, absent=["Speed", "Thickness"])
    agent.configure(plc={"namespace": "urn:not:yet:known"})
    before, out = agent.path.read_text(), tmp_path / "mapped.yaml"
    assert tags(agent.path, "check").exit_code == 1
    assert tags(agent.path, "browse", "--propose", "--out", out).exit_code == 0
    assert load_line(out).plc.inputs["speed"].node == 's="DB"."LineSpeed"'
    assert tags(out, "check").exit_code == 0
    assert "exists already" in tags(agent.path, "browse", "--out", agent.path).stderr
    assert agent.path.read_text() == before


def variable(path, length=None, access="rw", kind="Float"):
    return Variable(f"s={path.replace('/', '.')}", path, kind, length, access, "Good", 0)


def test_the_whole_mill_is_mapped_onto_a_plc_that_spells_it_otherwise():
    path = shipped_folder("configs") / "hsm.yaml"

    def respelled(node):
        path = (
            re.sub("(?<=[a-z])(?=[A-Z])", "_", node[2:])
            .replace("Req.", "Request.")
            .replace("Rsp.", "Answer.")
        )
        return f"Mill/{path.replace('.', '/').upper()}"

    line = load_line(path)
    variables = [
        variable(respelled(f"s={t.name}"), t.length, kind=OPC_UA_TYPES[t.kind]) for t in plc_tags(line)
    ]
    wanted_tags = list(written_tags.wanted_tags(yaml.load(path.read_text(), yaml.BaseLoader)))
    proposed = {
        p.wanted.key: [v.node for v in p.variables]
        for p in match_tags.propose(wanted_tags, variables, TypeRules(line))
    }
    assert proposed == {wanted.key: [variable(respelled(wanted.node)).node] for wanted in wanted_tags}


def test_a_doubtful_match_is_left_to_the_engineer(agent):
    variables = [variable(name) for name in ("Entry/Speed", "Exit/Speed", "Zone1Temp", "Force1", "Force2")]
    variables.append(variable("CoatingWeight_Top"))
    variables.append(variable("Setpoint", access="r"))
    variables.append(variable("Request"))
    inputs = {"speed": "", "zone2_temp": "", "force{1..3}": "", "coating": "", "gauge": "s=Req.Gauge"}
    wanted_tags = list(written_tags.wanted_tags({"plc": {"inputs": inputs, "outputs": {"setpoint": ""}}}))
    verdicts = [
        p.verdict for p in match_tags.propose(wanted_tags, variables, TypeRules(load_line(agent.path)))
    ]
    assert verdicts == ["ambiguous", "none", "none", "weak", "none", "none"]


@pytest.mark.parametrize("kind", ["hsm", "cgl"])
def test_export_lists_each_node_once_as_csv_and_as_structured_text_that_parses(kind, tmp_path):
    path = shipped_folder("configs") / f"{kind}.yaml"
    rows = {row["name"]: row for row in csv.DictReader(tags(path, "export").stdout.splitlines())}
    assert len({row["node"] for row in rows.values()}) == len(plc_tags(load_line(path)))
    assert (rows["Rsp_Valid"]["type"], rows["Rsp_Valid"]["written_by"]) == ("BOOL", "agent")
    tags(path, "export", "--out", tmp_path / "tags.st")
    declared = blark.parse_source_code((tmp_path / "tags.st").read_text()).transform().items[0].items
    assert {str(item.variables[0]) for item in declared} == set(rows)
    assert kind != "hsm" or "Req_Bending : ARRAY[1..7] OF REAL;" in (tmp_path / "tags.st").read_text()


def test_export_makes_legal_names_of_any_node_id(agent):
    nodes = ['s="DB"."a"[2]', "s=db.A.2", "i=1001", "s=7", "s=Time", "s=µ"]
    inputs = {f"=x{k}": {"node": node, "unit": "=m\nEND_VAR"} for k, node in enumerate(nodes)}
    agent.configure(plc={"inputs": inputs})
    text = tags(agent.path, "export", "--format", "st").stdout
    names = [str(item.variables[0]) for item in blark.parse_source_code(text).transform().items[0].items]
    assert len({name.lower() for name in names}) == len(plc_tags(load_line(agent.path)))
    assert "'=m" in tags(agent.path, "export").stdout
