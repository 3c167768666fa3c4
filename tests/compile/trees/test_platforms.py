"""The library on other CPUs, under qemu-user, and from other C compilers."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from millside import MillsideError, load_bundle
from millside.bundle.manifest import read_manifest, this_platform
from tests.compile.trees.models import compiled, on_every_path, rows, train_lightgbm
from tests.compile.trees.test_parity import SHAPES

FOREIGN = "aarch64-linux" if this_platform() == "x86_64-linux" else "x86_64-linux"


def system_root(machine):
    return "/" if this_platform().startswith(machine) else f"/usr/{machine}-linux-gnu"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    @cache
    def build(machine):
        root, out = Path(system_root(machine)), tmp_path_factory.mktemp("driver") / "driver"
        folder = root / "lib" / (f"{machine}-linux-gnu" if root == Path("/") else "")
        command = [
            sys.executable,
            "-m",
            "ziglang",
            "cc",
            "-target",
            f"{machine}-linux-gnu",
            "-O1",
            "-nostdlib",
        ]
        command += [Path(__file__).with_name("driver.c"), folder / "libc.so.6", "-o", out]
        subprocess.run(command, check=True, env=os.environ | {"ZIG_GLOBAL_CACHE_DIR": str(out.parent)})
        return out

    return build


def emulate(driver, machine, cpu, bundle, x):
    """The answers, and the number of the path that gave them."""
    (bundle.parent / "rows").write_bytes(x.tobytes())
    command = [f"qemu-{machine}", "-cpu", cpu, "-L", system_root(machine), "-E", "LD_PRELOAD=libm.so.6"]
    with (bundle.parent / "rows").open("rb") as stdin:
        done = subprocess.run(
            [*command, "-E", f"LIBRARY={bundle}/model.so", driver(machine)], stdin=stdin, capture_output=True
        )
    assert len(done.stdout) == 8 * len(x), done
    return np.frombuffer(done.stdout), done.returncode


@pytest.mark.parametrize("name", ["zero as missing", "categories", "xgboost categories", "deep forest"])
def test_arm_and_old_x86_cpus_give_the_same_bits(driver, tmp_path, name):
    train, data, params = SHAPES[name]
    x, y = rows(**data)
    model, reference = train(tmp_path, x, y, **params)
    for machine, cpus in {
        "aarch64": {"cortex-a53": 0},
        "x86_64": {"Conroe": 0, "SandyBridge": 0, "Haswell": 1},
    }.items():
        (tmp_path / machine).mkdir()
        (tmp_path / machine / model.name).symlink_to(model)
        bundle = compiled(tmp_path / machine / model.name, x[:400], target=machine)
        golden = read_manifest(bundle).golden
        both = np.vstack([x[:300], np.array([vector.row for vector in golden], float)])
        for cpu, path in cpus.items():
            answers, chosen = emulate(driver, machine, cpu, bundle, both)
            np.testing.assert_array_equal(answers, [*reference(x[:300]), *(each.expected for each in golden)])
            assert chosen == path


def test_an_exponential_objective_finds_exp_on_arm(driver, tmp_path):
    x, y = rows()
    model, reference = train_lightgbm(tmp_path, x, y, objective="gamma")
    answers, _ = emulate(driver, "aarch64", "cortex-a53", compiled(model, x, target="arm64"), x)
    np.testing.assert_allclose(answers, reference(x), rtol=1e-15)


def test_a_bundle_for_another_platform_is_refused_by_name(tmp_path):
    x, y = rows()
    bundle = compiled(train_lightgbm(tmp_path, x, y)[0], x, target=FOREIGN)
    with pytest.raises(MillsideError, match=f"is for {FOREIGN}, not {this_platform()}"):
        load_bundle(bundle)


def test_cc_is_used_and_must_build_for_the_target(tmp_path, monkeypatch):
    x, y = rows(categories=5, missing=0.1)
    model, reference = train_lightgbm(tmp_path, x, y, categorical=[0, 1])
    monkeypatch.setenv("CC", "gcc -Wall -Wextra -Werror -Wno-type-limits")
    for bundle in on_every_path(compiled(model, x)):
        np.testing.assert_array_equal(bundle.predict(x), reference(x))
    with pytest.raises(MillsideError, match=f"gcc does not build for {FOREIGN}"):
        compiled(model, x, target=FOREIGN)
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(MillsideError, match="cannot run the C compiler no-such-compiler"):
        compiled(model, x)


def test_compiling_twice_gives_the_same_bundle(tmp_path):
    x, y = rows(categories=5)
    model, _ = train_lightgbm(tmp_path, x, y, categorical=[0, 1])
    assert read_manifest(compiled(model, x, "one")).id == read_manifest(compiled(model, x, "two")).id
