import json

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from millside.commissioning.template import schema
from millside.errors import MillsideError
from millside.linefile import load_line
from millside.linefile.editing import read_text, with_values
from millside.system.files import shipped_folder
from tests.support import millside


@pytest.mark.parametrize("kind", ["hsm", "cgl", "generic"])
def test_the_file_loads_keeps_its_comments_and_fits_the_schema_beside_it(kind, tmp_path):
    millside("init", kind, "--name", "no", cwd=tmp_path)
    line, text = load_line(tmp_path / "no.yaml"), (tmp_path / "no.yaml").read_text()
    assert (line.line, line.mode, line.state_dir) == ("no", "shadow", tmp_path / "state/no")
    assert line.mqtt is None or line.mqtt.topic == "plant/no"
    original = (shipped_folder("configs") / f"{kind}.yaml").read_text()
    assert text.count("#") == original.count("#") + 1
    beside = json.loads((tmp_path / text.partition("$schema=")[2].split()[0]).read_text())
    jsonschema.validate(yaml.safe_load(text), beside)
    jsonschema.validate(yaml.safe_load(original), beside)


@pytest.mark.parametrize(
    "right, wrong",
    [
        ("mode: shadow", "mode: on"),
        ("limits:", "limit:"),
        ("range: [0.3, 3]", "range: 3"),
        ("law: direct", ""),
    ],
)
def test_the_schema_flags_a_mistake(right, wrong):
    text = (shipped_folder("configs") / "cgl.yaml").read_text()
    assert right in text
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text.replace(right, wrong)), schema())


def test_nothing_of_the_users_is_overwritten(tmp_path):
    for name in ("hsm.yaml", "line.schema.json"):
        (tmp_path / name).write_text("mine")
    assert "exists already" in millside("init", "hsm", cwd=tmp_path, check=False).stderr
    millside("init", "hsm", "--out", "other.yaml", cwd=tmp_path)
    assert [(tmp_path / name).read_text() for name in ("hsm.yaml", "line.schema.json")] == ["mine"] * 2


def test_a_bundle_fills_in_the_inputs(bundle, tmp_path):
    out = tmp_path / "lines" / "a.yaml"
    assert "--limits" in millside("init", "generic", "--bundle", bundle, "--out", out, check=False).stderr
    millside("init", "generic", "--bundle", bundle, "--limits", -5, 0.125, "--out", out)
    line = load_line(out)
    assert [tag.node for tag in line.plc.inputs.values()] == ["s=speed", "s=coating", "s=thickness"]
    assert (line.bundle.resolve(), line.setpoint.limits) == (bundle, (-5, 0.125))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.text(min_size=1, max_size=20),
    st.sampled_from(
        [
            "a:   # note\nb: {c: 'µ', d: [x, y]}\n",
            "---\n  a: 1 # note\n  b:\n    c: z\n    d:\n    - x\n    - y\n",
            '{"a": "1", "b": {"c": "2", "d": ["x", "y"]}} # note',
        ]
    ),
)
def test_any_text_can_be_put_into_any_layout(value, text):
    changed = with_values(text, {("a",): value, ("b", "c"): value, ("b", "d", 1): value, ("new",): value})
    assert yaml.safe_load(changed) == {"a": value, "b": {"c": value, "d": ["x", value]}, "new": value}
    assert "# note" in changed


@pytest.mark.parametrize("text", ["a: {n: &x 1}\nb: *x\n", "a: &x {n: 1}\nb: *x\n", "b: &x 1\na: {n: *x}\n"])
def test_a_value_that_an_anchor_shares_is_not_changed_behind_the_users_back(text):
    with pytest.raises(MillsideError, match="anchor"):
        with_values(text, {("a", "n"): "2"})


def test_keys_that_are_added_at_one_spot_each_go_into_their_own_section():
    changed = with_values("a:\n  b:\n", {("c",): 1, ("a", "d"): 2, ("a", "b"): 3})
    assert changed == "a:\n  b: 3\n  d: 2\nc: 1\n"


def test_text_that_the_loader_would_refuse_is_not_garbled(tmp_path):
    (tmp_path / "a.yaml").write_bytes("unit: °C\n".encode("cp1252"))
    with pytest.raises(MillsideError, match="not UTF-8"):
        read_text(tmp_path / "a.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_notepad_reads_like_a_clean_one(encoding, tmp_path):
    (tmp_path / "a.yaml").write_bytes("unit: °C\r\n".encode(encoding))
    assert read_text(tmp_path / "a.yaml") == "\ufeffunit: °C\r\n"
