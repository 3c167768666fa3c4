import json
import os
import pwd
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib import metadata
from types import SimpleNamespace

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from millside import load_bundle
from millside.bundle.signing import generate_key, sign
from millside.journal.database import Journal
from millside.linefile import load_line
from millside_compile.installer.archive import site_files
from millside_compile.installer.install import Site, write
from tests.compile.installer.airgap import PYTHON
from tests.support import ROOT, free_port, millside
from tests.support.agent import line_settings, merged
from tests.support.isolation import ISOLATED

COIL = [[80, 100, 1.5]]


def write_line(folder, port, **changes):
    folder.mkdir(exist_ok=True)
    (folder / "line.yaml").write_text(
        "# the office's comment\n" + yaml.safe_dump(merged(line_settings(port), changes))
    )
    return folder / "line.yaml"


def install(folder, *arguments, check=True):
    done = subprocess.run([PYTHON, "-I", folder / "install.py", *arguments], capture_output=True, text=True)
    assert "Traceback" not in done.stderr and (done.returncode == 0) == check, done.stdout + done.stderr
    return done.stdout + done.stderr


def snapshot(folder):
    return {p: p.readlink() if p.is_symlink() else p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def records(root):
    with Journal(root / "var/lib/millside/cgl2") as journal:
        return list(journal.records())


@pytest.fixture(scope="module")
def office(tmp_path_factory, pytestconfig, bundle):
    folder, port = tmp_path_factory.mktemp("office"), free_port()
    shutil.copytree(bundle, folder / "bundle")
    public = generate_key(folder / "bundle" / "signing.key")  # carelessly kept inside the bundle
    sign(folder / "bundle", folder / "bundle" / "signing.key")

    def pack(name, *arguments, **changes):
        settings = {"bundle": "bundle", "trusted_keys": [str(public)]} | changes
        out, cache = folder / f"{name}.tar.gz", pytestconfig.cache.mkdir("wheels")
        line_file = write_line(folder, port, **settings)
        millside("pack", "--config", line_file, "--out", out, "--cache", cache, *arguments)
        with tarfile.open(out) as archive:
            archive.extractall(folder / name, filter="data")
        out.unlink()
        return next((folder / name).iterdir())

    native = ("--target", os.uname().machine)
    yield SimpleNamespace(
        folder=folder,
        port=port,
        first=pack("first", *native),
        pack=lambda name, **changes: pack(name, *native, **changes),
    )
    shutil.rmtree(folder)


def test_a_line_is_installed_with_no_network_answers_a_coil_and_is_upgraded_and_removed(office, tmp_path):
    root, users = office.folder / "root", pwd.getpwall()
    command = [*ISOLATED, sys.executable, "-m", "tests.compile.installer.airgap", office.first / "install.py"]
    done = subprocess.run([*command, root, str(office.port)], cwd=ROOT, stdout=subprocess.PIPE, check=True)
    shadow, live = json.loads(done.stdout)
    expected = load_bundle(office.folder / "bundle").predict(COIL)[0]
    assert (shadow["applied"], shadow["writes"], shadow["last"]["mode"]) == (None, 0, "shadow")
    assert (live["applied"], live["last"]["source"]) == (pytest.approx(expected), "model")
    assert pwd.getpwall() == users
    if os.geteuid() == 0:
        assert (root / "etc/passwd").read_text().startswith("millside:")
    assert (root / "etc/systemd/system/multi-user.target.wants/millside@cgl2.service").is_symlink()

    check_base_install(root, expected, tmp_path)
    check_unit(root)
    journalled = records(root)
    check_upgrade_and_rollback(office, root, tmp_path)
    check_second_line_and_uninstall(office, root)
    assert records(root) == journalled != []


def check_base_install(root, expected, tmp_path):
    current = root / "opt/millside/lines/cgl2/current"
    script = f"""
import importlib.util, pkgutil, millside, onnxruntime
for module in pkgutil.walk_packages(millside.__path__, "millside."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
assert millside.__file__.startswith({str(root)!r})
import millside.system.files
assert (millside.system.files.shipped_folder("configs") / "hsm.yaml").exists()
for name in "torch lightgbm treelite tl2cgen xgboost ziglang sklearn pip".split():
    assert importlib.util.find_spec(name) is None, name
print(millside.load_bundle({str(current / "bundle")!r}).predict({COIL})[0])
"""
    bare = {"env": {"PATH": "/nonexistent"}, "text": True}  # so no compiler can be found either
    assert float(subprocess.check_output([current / "runtime/bin/python", "-Ic", script], **bare)) == expected
    (tmp_path / "coils.csv").write_text("speed,coating,thickness\n80,100,1.5\n")
    command = [root / "usr/local/bin/millside", "predict", current / "bundle", tmp_path / "coils.csv"]
    assert float(subprocess.check_output(command, **bare).split()[-1]) == pytest.approx(expected)


def check_unit(root):
    unit = root / "etc/systemd/system/millside@cgl2.service"
    done = subprocess.run(
        ["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


def check_upgrade_and_rollback(office, root, tmp_path):
    line_file, home = root / "etc/millside/cgl2.yaml", root / "opt/millside/lines/cgl2"
    edited, first = line_file.read_text(), load_bundle(home / "current/bundle").id
    assert "no earlier release" in install(home / "current", "rollback", check=False)

    # The site's line file demands a signature, so a release without one must not take over.
    unsigned = shutil.copytree(office.first, office.folder / "unsigned", copy_function=os.link)
    sums = (unsigned / "SHA256SUMS").read_text().splitlines(keepends=True)
    (unsigned / "SHA256SUMS").unlink()
    (unsigned / "SHA256SUMS").write_text("".join(row for row in sums if "manifest.sig" not in row))
    before = snapshot(root / "etc") | snapshot(home)
    assert "The line stays as it was" in install(unsigned, "upgrade", "--root", root, check=False)
    assert snapshot(root / "etc") | snapshot(home) == before

    newer = shutil.copytree(office.folder / "bundle", tmp_path / "newer")
    (newer / "manifest.json").write_text((newer / "manifest.json").read_text() + "\n")  # so, another id
    sign(newer, office.folder / "bundle" / "signing.key")
    second = office.pack("second", bundle=str(newer), setpoint={"limits": [480, 570]})
    assert "Kept your" in install(second, "upgrade", "--root", root)
    install(second, "--root", root)  # twice, which must not push the first release out
    assert line_file.read_text() == edited
    assert load_line(line_file.with_suffix(".yaml.new")).setpoint.limits == (480, 570)
    assert load_bundle(load_line(line_file).bundle).id == load_bundle(newer).id != first

    install(home / "current", "rollback")
    assert load_bundle(load_line(line_file).bundle).id == first
    assert line_file.read_text() == edited


def check_second_line_and_uninstall(office, root):
    other = office.pack("other", line="cgl3", bundle=None)
    install(other, "--root", root)
    install(root / "opt/millside/lines/cgl3/current", "uninstall")
    said = subprocess.run([root / "usr/local/bin/millside", "--version"], capture_output=True, text=True)
    assert metadata.version("millside") in said.stdout

    install(office.first, "uninstall", "--root", root)
    left = [path for top in ("opt", "usr", "etc/systemd") for path in (root / top).rglob("*")]
    assert [path for path in left if path.is_symlink() or not path.is_dir()] == []
    (aside,) = (root / "etc/millside").glob("cgl2.yaml.2*")
    assert "signed off" in aside.read_text() and not (root / "etc/millside/cgl2.yaml").exists()


def test_the_archive_lists_what_it_holds_at_the_versions_in_use_here(office):
    subprocess.run(["sha256sum", "--quiet", "--check", "SHA256SUMS"], cwd=office.first, check=True)
    components = json.loads((office.first / "bom.json").read_text())["components"]
    libraries = {c["name"]: c["version"] for c in components if c["type"] == "library"}
    assert len(libraries) == len(list((office.first / "wheels").iterdir())) > 20
    assert libraries == {name: metadata.version(name) for name in libraries}
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {Requirement(each).name for each in declared} <= set(map(canonicalize_name, libraries))
    assert sorted(path.name for path in (office.first / "bundle").iterdir()) == [
        "manifest.json",
        "manifest.sig",
        "model.so",
    ]
    assert (office.first / "etc/cgl2.yaml").read_text().startswith("# the office's comment")
    with zipfile.ZipFile(next((office.first / "wheels").glob("millside-*"))) as wheel:
        assert "millside/systemd/millside@.service" in wheel.namelist()


@pytest.mark.parametrize("victim", ["wheels/click-*", "bundle/model.so", "etc/cgl2.yaml", "SHA256SUMS"])
def test_a_half_copied_archive_changes_nothing(office, tmp_path, victim):
    copy = shutil.copytree(office.first, office.folder / tmp_path.name, copy_function=os.link)
    (path,) = copy.glob(victim)
    data = path.read_bytes()
    path.unlink()
    path.write_bytes(data[: len(data) // 2])
    assert "missing or damaged" in install(copy, "--root", tmp_path / "root", check=False)
    assert not (tmp_path / "root").exists()


def test_secrets_are_packed_only_when_asked_for(tmp_path):
    (tmp_path / "pw").write_text("hunter2")
    (tmp_path / "ca.pem").write_text("-----BEGIN CERTIFICATE-----")
    (tmp_path / "both.pem").write_text("-----BEGIN CERTIFICATE-----\n-----BEGIN PRIVATE KEY-----")
    mqtt = {
        "url": "mqtts://broker",
        "topic": "t",
        "username": "u",
        "ca_file": "ca.pem",
        "cert_file": "both.pem",
    }
    web = {"cert_file": "/srv/on-the-ipc.pem", "key_file": "/srv/on-the-ipc.key"}
    path = write_line(tmp_path, 1, plc={"username": "u", "password_file": "pw"}, mqtt=mqtt, web=web)

    files, left_out = site_files(load_line(path), path.read_text(), False, with_secrets=False)
    assert sorted(files) == ["etc/cgl2.yaml", "etc/cgl2/mqtt-ca"]
    names = ("plc-password", "mqtt-cert", "mqtt-password")
    assert set(left_out) == {*web.values(), *(f"/etc/millside/cgl2/{name}" for name in names)}
    assert yaml.safe_load(files["etc/cgl2.yaml"])["plc"]["password_file"] in left_out

    files, _ = site_files(load_line(path), path.read_text(), False, with_secrets=True)
    assert files["etc/cgl2/plc-password"] == b"hunter2"


def test_a_table_keeps_its_name_and_replaces_its_old_name_unless_the_site_edited_it(tmp_path):
    (tmp_path / "base.csv").write_text("speed,base\n80,530\n")
    formula = {"expression": "base", "tables": {"base": {"file": "base.csv", "by": ["speed"]}}}
    path = write_line(tmp_path, 1, setpoint={"formula": {"intercept": None, "terms": None} | formula})
    files, _ = site_files(load_line(path), path.read_text(), False, with_secrets=False)
    assert b"file: /etc/millside/cgl2/base.csv" in files["etc/cgl2.yaml"] and files["etc/cgl2/base.csv"]

    site, old_name = Site(tmp_path / "root", "cgl2"), "cgl2/setpoint-formula-tables-base-file"
    for name, data in files.items():
        write(tmp_path / "new" / name, data)
    for folder in (tmp_path / "old/etc", site.line_file.parent):
        write(folder / "cgl2.yaml", old_name.encode())
        write(folder / old_name, files["etc/cgl2/base.csv"])
    assert site.line_file in site._settings(tmp_path / "old", tmp_path / "new")[0]
    write(site.line_file, f"mode: live\nfile: {old_name}".encode())
    replaced, kept = site._settings(tmp_path / "old", tmp_path / "new")
    assert (replaced[site.line_file], list(kept)) == (b"mode: live\nfile: cgl2/base.csv", [site.line_file])
    write(site.line_file, old_name.encode())
    write(site.line_file.parent / old_name, b"speed,base\n80,535\n")
    replaced, kept = site._settings(tmp_path / "old", tmp_path / "new")
    assert site.line_file not in replaced and list(kept) == [site.line_file]


def test_a_feeds_database_is_named_by_its_path_so_that_the_installer_can_look_for_it(tmp_path):
    def left_out(url):
        feed = {"sql": url, "query": "SELECT * FROM lab", "result": {"good": "good"}}
        path = write_line(tmp_path, 1, feeds={"lab": feed})
        return site_files(load_line(path), path.read_text(), False, with_secrets=False)[1]

    assert left_out("sqlite:////srv/lab.db") == ["/srv/lab.db"]
    assert "a relative path starts at /etc/millside" in left_out("sqlite:///lab.db")[0]


def test_the_settings_of_a_rehearsal_do_not_reach_the_ipc(tmp_path):
    path = write_line(tmp_path, 1, mode="live", simulated=True)
    files, _ = site_files(load_line(path), path.read_text(), False, with_secrets=False)
    packed = yaml.safe_load(files["etc/cgl2.yaml"])
    assert (packed["mode"], packed["simulated"]) == ("shadow", False)


def test_what_the_ipc_could_not_run_is_refused_in_the_office(bundle, tmp_path):
    def refusal(*arguments, **changes):
        line_file = write_line(tmp_path, 1, bundle=str(bundle), **changes)
        done = millside("pack", "--config", line_file, *arguments, check=False, cwd=tmp_path)
        assert done.returncode and not list(tmp_path.glob("*.gz"))
        return done.stderr

    here = os.uname().machine
    assert "compile it with --target" in refusal("--target", "aarch64" if here == "x86_64" else "x86_64")
    assert "does not map: thickness" in refusal("--target", here, plc={"inputs": {"thickness": None}})
    assert "3.11 or later" in refusal("--python", "3.9")
    assert "exists already" in refusal("--out", "line.yaml")
