import ctypes
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from millside import MillsideError, load_bundle
from millside.bundle import runtime
from millside.bundle.manifest import read_bundle, read_manifest
from millside.bundle.signing import generate_key, sign


def edit(bundle, **changes):
    file = bundle / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.fixture
def no_native_code(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda *args, **options: pytest.fail("native code was loaded"))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (shutil.rmtree, "no bundle folder"),
        (lambda path: (path / "model.so").unlink(), "has no model.so"),
        (lambda path: (path / "manifest.json").unlink(), "has no manifest.json"),
        (lambda path: os.truncate(path / "model.so", 5000), "does not match its hash"),
        (lambda path: os.truncate(path / "manifest.json", 100), "not JSON"),
        (lambda path: os.truncate(path / "manifest.json", 1 << 30), "larger than the limit"),
        (lambda path: (path / "manifest.json").write_text("[" * 100_000), "not JSON"),
        (lambda path: (path / "manifest.json").write_text("[]"), "states no format"),
        (lambda path: edit(path, format=2, card=None), "format 2"),
        (lambda path: edit(path, files={"../other.so": ""}), "must list model.so"),
        (lambda path: edit(path, golden=[]), "golden"),
        (lambda path: edit(path, platform="riscv64-linux"), "is for riscv64-linux"),
    ],
)
def test_a_spoilt_bundle_is_refused_before_any_code_loads(bundle, no_native_code, spoil, cause):
    spoil(bundle)
    with pytest.raises(MillsideError, match=cause):
        load_bundle(bundle)


def test_golden_vectors_run_at_load(bundle):
    golden = json.loads((bundle / "manifest.json").read_text())["golden"]
    golden[-1]["expected"] += 1e-9
    edit(bundle, golden=golden)
    with pytest.raises(MillsideError, match=f"fails its golden vectors.*vector {len(golden)}"):
        load_bundle(bundle)


def test_what_runs_is_what_was_hashed(bundle, two_models):
    first, second = two_models
    checked = read_bundle(bundle)
    shutil.copytree(second.bundle, bundle, dirs_exist_ok=True)
    np.testing.assert_array_equal(runtime.Bundle(*checked).predict(first.x), first.expected)


def test_bundles_from_one_path_live_side_by_side_and_leave_nothing_open(bundle, two_models):
    load_bundle(bundle)
    before, alive = len(os.listdir("/proc/self/fd")), []  # noqa: PTH208
    for model in [*two_models, *reversed(two_models)] * 5:
        shutil.copytree(model.bundle, bundle, dirs_exist_ok=True)
        alive = [*alive[-2:], (load_bundle(bundle), model)]
        for loaded, own in alive:
            np.testing.assert_array_equal(loaded.predict(own.x), own.expected)
    del alive, loaded
    assert len(os.listdir("/proc/self/fd")) <= before  # noqa: PTH208


def test_once_a_key_is_trusted_only_its_signature_will_do(bundle, tmp_path, request):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    public, other_public = generate_key(ours), generate_key(theirs)
    assert ours.stat().st_mode & 0o777 == 0o600
    sign(bundle, ours)
    assert load_bundle(bundle, [other_public, public]).id == read_manifest(bundle).id

    request.getfixturevalue("no_native_code")
    with pytest.raises(MillsideError, match="not signed by a trusted key"):
        load_bundle(bundle, [other_public])
    edit(bundle, parity={})
    with pytest.raises(MillsideError, match="has changed since"):
        load_bundle(bundle, [public])
    (bundle / "manifest.sig").unlink()
    with pytest.raises(MillsideError, match="is not signed,"):
        load_bundle(bundle, [public])


def test_mistakes_with_keys_are_named(bundle, tmp_path):
    private = tmp_path / "key"
    public = generate_key(private)
    for mistake, cause in [
        (lambda: generate_key(private), "never overwritten"),
        (lambda: sign(bundle, public), "not an unencrypted private"),
        (lambda: load_bundle(bundle, [private]), "not a public"),
        (lambda: load_bundle(bundle, [tmp_path / "none"]), "cannot read the key"),
    ]:
        with pytest.raises(MillsideError, match=cause):
            mistake()


def test_any_layout_of_numbers_gives_the_same_answers(model):
    predict, x = load_bundle(str(model.bundle)).predict, model.x
    for same in (x.tolist(), np.asfortranarray(x), x.astype(">f8"), np.repeat(x, 2, axis=1)[:, ::2]):
        np.testing.assert_array_equal(predict(same), model.expected)
        np.testing.assert_array_equal(predict(same[:1]), model.expected[:1])
    assert predict(x[:0]).shape == (0,)
    assert predict([[None] * 5]) == predict(np.full((1, 5), np.nan, np.float32))
    assert predict(np.ma.masked_array(x[:1], True)) == predict([[None] * 5])


def test_a_table_in_another_order_is_refused_however_it_spells_the_inputs(model):
    bundle = load_bundle(model.bundle)
    names = [name.replace("_", " ").upper() for name in bundle.inputs]
    table = pa.table(list(model.x.T), names=names)
    np.testing.assert_array_equal(bundle.predict(table), model.expected)
    with pytest.raises(MillsideError, match="another order"):
        bundle.predict(table.select(names[::-1]))


@pytest.mark.parametrize(
    "wrong", [np.zeros(5), np.zeros((1, 4)), np.zeros((5, 1)), [[1], [1, 2]], [["a"] * 5], None]
)
def test_a_wrong_shape_says_what_is_wanted(model, wrong):
    with pytest.raises(MillsideError, match=r"predict takes .*5"):
        load_bundle(model.bundle).predict(wrong)


def test_threads_never_change_an_answer(model):
    predict = load_bundle(model.bundle).predict
    many, expected = np.tile(model.x, (100, 1))[:-3], np.tile(model.expected, 100)[:-3]
    with ThreadPoolExecutor(4) as pool:
        for answers in pool.map(predict, [many] * 4, [1, 2, 7, None]):
            np.testing.assert_array_equal(answers, expected)


def test_a_cpu_path_can_be_forced(model, monkeypatch):
    monkeypatch.setenv("MILLSIDE_CPU", "plain")
    assert load_bundle(model.bundle).cpu == "plain"
    with pytest.raises(MillsideError, match="no path 'sse9', only plain"):
        load_bundle(model.bundle, cpu="sse9")


def test_each_step_imports_only_what_it_needs(model):
    script = """
import sys
from millside.bundle.manifest import read_manifest
read_manifest(sys.argv[1])
assert "numpy" not in sys.modules
import millside, millside_compile.cli.predict, millside_compile.bundle.predict
millside.load_bundle(sys.argv[1])
assert not {"onnxruntime", "torch", "lightgbm", "treelite", "sklearn", "ziglang"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, model.bundle], check=True)
