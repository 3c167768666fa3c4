"""`tags export` as a vendor's tool would meet it. No vendor's compiler is at hand, so blark reads it back."""

import re
from pathlib import Path
from xml.etree import ElementTree

import blark
import pytest
import yaml

from millside.commissioning import match_tags, written_tags
from millside.commissioning.blocks.source import read_units
from millside.linefile import load_line
from millside.plc.inspection import TypeRules
from millside.plc.layout import OPC_UA_TYPES
from millside.plc.variables import Variable
from millside.system.files import shipped_folder
from tests.agent.commissioning.test_tags import tags
from tests.sim.plc import st

CONFIGS = shipped_folder("configs")
BLOCKS = {"hsm": "MS_Mill", "cgl": "MS_Heater", "generic": "MS_Direct"}


def exported(path, form):
    done = tags(path, "export", "--format", form)
    assert done.exit_code == 0, done.output
    return done


def variables(element):
    return {variable.get("name"): variable for variable in element.iterfind(".//{*}variable")}


@pytest.mark.parametrize("source", sorted(path.stem for path in (CONFIGS / "plc").glob("*.st")))
def test_the_exporter_reads_the_source_as_blark_does(source):
    units = read_units(source)
    assert len(units) == len(
        re.findall(r"(?m)^END_(TYPE|FUNCTION)", (CONFIGS / f"plc/{source}.st").read_text())
    )
    for name, unit in units.items():
        kinds = {
            d.name.upper(): d.type.upper() + (f"[{d.length}]" if d.length else "")
            for d in unit.declarations()
        }
        assert kinds == st.instance(name).kinds
        assert "END_VAR" not in unit.body and bool(unit.body) == (unit.kind != "TYPE")


@pytest.mark.parametrize("kind", BLOCKS)
def test_the_xml_has_the_sources_bodies_and_every_tag_of_the_line(kind):
    project = ElementTree.fromstring(exported(CONFIGS / f"{kind}.yaml", "xml").stdout)
    bodies = {
        pou.get("name"): pou.findtext("{*}body/{*}ST/{*}xhtml") for pou in project.iterfind(".//{*}pou")
    }
    source = (
        read_units("checksum") | read_units("vendors/codesys") | read_units("handshake") | read_units(kind)
    )
    assert (
        bodies == {name: unit.body for name, unit in source.items() if unit.body} and BLOCKS[kind] in bodies
    )
    types = {found.get("name"): variables(found) for found in project.iterfind(".//{*}dataType")}
    used = {found.get("name") for found in project.iterfind(".//{*}derived")}
    assert used <= {*types, *bodies, "TON", "R_TRIG"}
    published = [found.get("name") for found in project.iterfind(".//{*}globalVars//{*}derived")]
    keys = {member.findtext(".//{*}xhtml") for name in published for member in types[name].values()}
    for shared in project.iterfind(".//{*}globalVars/{*}variable"):
        assert shared.find(".//{*}Attribute").attrib == {"Name": "OPC.UA.DA", "Value": "1"}
    wanted = re.findall(
        r'"line_file_keys": "([^ "]+)', tags(CONFIGS / f"{kind}.yaml", "export", "--json").stdout
    )
    assert {f"plc.{key}" for key in wanted} <= keys


@pytest.mark.parametrize("kind", BLOCKS)
def test_the_scl_marks_every_name_and_is_the_source_without_the_marks(kind):
    text = exported(CONFIGS / f"{kind}.yaml", "scl").stdout
    source = (
        read_units("checksum") | read_units("vendors/siemens") | read_units("handshake") | read_units(kind)
    )
    routines = re.findall(r'(?ms)^FUNCTION\w* "(\w+)"(.*?)^BEGIN\n(.*?)\nEND_FUNCTION', text)
    assert [name for name, *_ in routines] == [name for name, unit in source.items() if unit.body]
    for name, head, body in routines:
        assert re.sub(r'(?<!\w)#|"', "", body) == source[name].body
        code = re.sub(r"\(\*.*?\*\)|'.*?'", "", body)
        assert set(re.findall(r"(?<!\w)#(\w+)", code)) <= {name, *re.findall(r"(?m)^   (\w+)", head)}
        assert not re.findall(r'(?<![\w#."])(?:[A-Z][a-z]\w*|i|MS_\w+)\b(?! :=| =>)', code)
        assert ("\nVAR\n" in head) == (name in (BLOCKS[kind], "MS_Handshake", "MS_Result"))
    assert text.isascii() and re.search(
        r'DATA_BLOCK "Millside".*Tags : "MS_Tags";.*END_DATA_BLOCK', text, re.S
    )


def test_the_block_gets_the_lines_own_limits_stands_and_timeout(tmp_path):
    text = (CONFIGS / "hsm.yaml").read_text().replace("{1..7}", "{1..5}").replace("Fr7", "Fr5")
    settings = yaml.safe_load(text)
    settings["setpoint"] |= {"ranges": [[50, 2000]] * 5, "caps": [0, 250, 250, 150, 1e-5]}
    settings["plc"]["timeout_ms"] = 900
    (tmp_path / "five.yaml").write_text(yaml.safe_dump(settings))
    scl = exported(tmp_path / "five.yaml", "scl").stdout
    assert "[1..7]" not in scl.partition('FUNCTION_BLOCK "MS_Mill"')[2]
    for declared in (
        "STANDS : INT := 5;",
        "TIMEOUT : TIME := T#900MS;",
        "Cap : ARRAY[1..5] OF REAL := [0.0, 250.0, 250.0, 150.0, 1.0e-05];",
        "RspTrim : ARRAY[1..5] OF REAL;",
        "Item : ARRAY[1..32] OF REAL;",
    ):
        assert declared in scl


def test_odd_names_stay_names_and_what_the_block_lacks_is_said(agent):
    inputs = {"S": "s=S", "Dicke *) <ü>": 's="DB"."Dicke <ü>"'}
    agent.configure(plc={"inputs": inputs, "outputs": {"checksum": None}})
    done = exported(agent.path, "xml")
    assert "with no scale: checksum" in done.stderr
    names = variables(ElementTree.fromstring(done.stdout).find(".//{*}dataType[@name='MS_LineTags']"))
    assert {"Tag_S", "DB_Dicke"} <= names.keys()
    assert exported(agent.path, "scl").stdout.isascii()


@pytest.mark.parametrize("kind", BLOCKS)
def test_a_shipped_line_lacks_nothing_and_its_keys_are_found_among_the_blocks_tags(kind):
    path = CONFIGS / f"{kind}.yaml"
    done = exported(path, "scl")
    assert "takes no answer" not in done.stderr
    wanted, published = {}, []
    types = dict(re.findall(r'(?ms)^TYPE "(\w+)"(.*?)^END_TYPE', done.stdout))
    for part, name in re.findall(r'(\w+) : "(\w+)"', done.stdout.partition("DATA_BLOCK")[2]):
        members = re.findall(r"(\w+) : (?:ARRAY\[1..(\d+)\] OF )?(\w+); // plc\.(\S+)", types[name])
        for member, length, kind, key in members:
            wanted[key] = node = f's="Millside"."{part}"."{member}"'
            access = "rw" if member.startswith("Rsp") else "r"
            place, shape = f"Millside/{part}/{member}", (OPC_UA_TYPES[kind], int(length) if length else None)
            published.append(Variable(node, place, *shape, access, "Good", 0))
    keys = list(written_tags.wanted_tags(yaml.safe_load(path.read_text())))
    proposals = match_tags.propose(keys, published, TypeRules(load_line(path)))
    found = {p.wanted.key: (p.verdict, [variable.node for variable in p.variables]) for p in proposals}
    single = [key for key in found if key in wanted]
    assert {key: found[key] for key in single} == {key: ("proposed", [wanted[key]]) for key in single}
    assert {verdict for verdict, _ in found.values()} == {"proposed"}


def test_no_word_of_the_language_becomes_a_tags_name(agent):
    grammar = Path(blark.__file__).with_name("iec.lark").read_text()
    words = {word.title() for word in re.findall(r'(?:"|/|\\b)([A-Z][A-Z_]+)(?:"|(?:\\b)?/)i', grammar)} | {
        "Exit",
        "Real_To_Int",
        "Abs",
    }
    agent.configure(plc={"inputs": {f"in{n}": f"s={word}" for n, word in enumerate([*words, "Exit_Temp"])}})
    text = exported(agent.path, "st").stdout
    names = re.findall(r"\{attribute 'OPC.UA.DA' := '1'\}\n +(\w+) :", text)
    assert len(names) == text.count("; ") > 80 and "Exit_Temp" in names and not words & {*names}
    assert blark.parse_source_code(text).exception is None


def test_the_codesys_functions_parse():
    assert blark.parse_source_code((CONFIGS / "plc/vendors/codesys.st").read_text()).exception is None
