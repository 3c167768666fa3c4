import pytest
import yaml

from millside.errors import MillsideError
from millside.linefile import load_line
from tests.support.agent import line_settings, merged


def written(tmp_path, **changes):
    path = tmp_path / "line.yaml"
    path.write_text(yaml.safe_dump(merged(line_settings(4840), changes), sort_keys=False))
    return path


def errors(path):
    with pytest.raises(MillsideError) as raised:
        load_line(path)
    return str(raised.value)


def test_every_error_is_reported_at_once_with_its_line(tmp_path):
    path = written(
        tmp_path,
        mode="lve",
        plc={"trigger": "ReqSeq", "inputs": {"speed": {"range": [200, 20]}}, "outputs": {"valid": None}},
        setpoint={"limit": 1, "limits": None, "formula": {"terms": {"coatng": 1}}},
        mqtt={"url": "mqtt://user:secret@host", "topic": "a/#"},
    )
    path.write_text(path.read_text() + "line: again\n")
    lines, report = path.read_text().splitlines(), errors(path)
    for text, complaint in {
        "mode:": "mode: should be 'shadow' or 'live'",
        "trigger:": "plc.trigger: 'ReqSeq' must be a node id",
        "range:": "plc.inputs.speed.range: must be [low, high]",
        "outputs:": "plc.outputs.valid: missing",
        "limit:": "setpoint.limit: unknown key; did you mean 'limits'?",
        "coatng:": "setpoint.formula.terms.coatng: 'coatng' is not one of the line's inputs; "
        "did you mean 'coating'?",
        "topic:": "mqtt.topic:",
        "line: again": "line: given twice",
    }.items():
        number = next(n for n, line in enumerate(lines, 1) if line.strip().startswith(text))
        assert f"{path}:{number}: {complaint}" in report
    assert "mqtt.url" in report
    assert "secret" not in report


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"plc": {"namespace": None}}, "names no namespace"),
        ({"plc": {"outputs": {"setpoint": "s=Speed"}}}, "would overwrite s=Speed"),
        ({"plc": {"outputs": {"trim": "s=Trim"}}}, "no value for plc.outputs.trim"),
        ({"plc": {"inputs": {"x{1..2}": "s=X", "x2": "s=Y"}}}, "x2 is mapped twice"),
        ({"setpoint": {"limits": [490, float("inf")]}}, "setpoint.limits.1"),
        ({"setpoint": {"law": "magic"}}, "must be direct or bending"),
        ({"format": 2}, "format"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, changes, complaint):
    assert complaint in errors(written(tmp_path, **changes))


def test_patterns_map_arrays_and_numbered_tags(tmp_path):
    inputs = {"a{1..2}": "s=A", "a{3..4}": {"node": "s=A", "index": 2}, "b{1..2}": "s=F{}.B"}
    tags = load_line(written(tmp_path, plc={"inputs": inputs})).plc.inputs
    assert [(tags[f"a{n}"].index, tags[f"a{n}"].length) for n in (1, 2, 3, 4)] == [
        (0, 4),
        (1, 4),
        (2, 4),
        (3, 4),
    ]
    assert (tags["b2"].node, tags["b2"].index) == ("s=F2.B", None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_does_not_reinterpret_names_or_numbers(tmp_path, encoding):
    path = written(tmp_path, mode="Live", plc={"inputs": {"NAME": "s=No"}}, setpoint={"limits": ["LOW", 570]})
    text = path.read_text().replace("NAME", "NO").replace("LOW", "0490").replace("\n", "\r\n")
    path.write_bytes(text.encode(encoding))
    line = load_line(path)
    assert ("NO" in line.plc.inputs, line.setpoint.limits, line.mode) == (True, (490, 570), "live")
    assert line.state_dir == tmp_path / "state"


@pytest.mark.parametrize(
    "text",
    [
        "a: &a [*a]",
        "a: " + "[" * 5000,
        "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
        f"? [&a0 [1, 1], {', '.join(f'&a{n + 1} [*a{n}, *a{n}]' for n in range(40))}]\n: 1",
        "a0: &a0 {k: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{{f'k: *a{n}, ' * 9}}}\n" for n in range(12)),
        "plc:\n inputs:\n" + "".join(f"  x{n}_{{1..999}}: s=a\n" for n in range(200)),
        f"a: &a {'x' * 9000}\nb: [{'*a, ' * 500}]",
        "#" * 2**21,
        "",
        "- a",
    ],
    ids=[
        "loop",
        "deep",
        "explosive",
        "in a key",
        "repeated keys",
        "patterns",
        "long",
        "large",
        "empty",
        "list",
    ],
)
def test_files_past_the_limits_are_refused(tmp_path, text):
    (tmp_path / "line.yaml").write_text(text)
    assert errors(tmp_path / "line.yaml").startswith(str(tmp_path / "line.yaml"))  # and not by the schema


@pytest.mark.parametrize(
    ("clean", "pasted"),
    [
        ("line: cgl2", "line:\u00a0cgl2"),
        ("  security: none", "\u00a0\u00a0security: none"),
        ("state_dir: state", "state_dir: state\u00a0"),
        ("state_dir: state", "state_dir: \u202fstate"),
    ],
)
def test_a_no_break_space_is_named_with_its_line(tmp_path, clean, pasted):
    path = written(tmp_path, setpoint={"unit": "UNIT"})
    text = "# a\u00a0comment\n" + path.read_text().replace("UNIT", "deg\u00a0C")
    path.write_text(text)
    assert load_line(path).setpoint.unit == "deg\u00a0C"
    path.write_text(text.replace(clean, pasted))
    assert errors(path).startswith(f"{path}:{text.splitlines().index(clean) + 1}: ")
    assert "no-break space" in errors(path)


def test_only_keys_that_fit_there_are_suggested(tmp_path):
    inputs = {"speed": {"scal": 2, "limit": 1}}
    path = written(tmp_path, plc={"inputs": inputs, "topik": 1}, setpoint={"rangess": 1, "onli": 1}, modes=1)
    report = errors(path) + "\n"
    assert "speed.scal: unknown key; did you mean 'scale'?" in report
    assert "setpoint.onli: unknown key; did you mean 'only'?" in report
    for key in ("speed.limit", "plc.topik", "setpoint.rangess"):
        assert f"{key}: unknown key\n" in report
    assert "did you mean 'mode'" not in report  # it is there already


def test_a_link_to_a_line_file_means_the_same_line(tmp_path):
    (tmp_path / "home").mkdir()
    link = tmp_path / "home/line.yaml"
    link.symlink_to(written(tmp_path))
    assert load_line(link).state_dir == tmp_path / "state"
    (tmp_path / "home/state").mkdir()  # where release 0.1.0 kept it
    assert "So move" in errors(link)
