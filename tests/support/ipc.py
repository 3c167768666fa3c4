"""An emulated IPC: Debian under qemu, with a live systemd, one core, and no network but ssh from loopback."""

import gzip
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support import free_port, wait_for

TOOLS = ("qemu-system-x86_64", "mmdebstrap", "fakeroot", "mke2fs", "ssh")
DEBIAN, PYTHON = "bookworm", "3.11"
PACKAGES = "systemd-sysv,udev,dbus,linux-image-cloud-amd64,openssh-server,python3"
PATIENCE_S = 600
STICK_BYTES = 1 << 30
# Emulation is so slow that a start may need more than systemd's usual 90 s.
KERNEL_LINE = f"root=/dev/vda rw console=ttyS0 quiet systemd.default_timeout_start_sec={PATIENCE_S}"
MAKE_DISK = r"""
mkdir tree
tar xf debian.tar -C tree
install -D -m 600 key.pub tree/root/.ssh/authorized_keys
printf '[Match]\nType=ether\n[Network]\nDHCP=ipv4\n' > tree/etc/systemd/network/wired.network
systemctl --quiet --root=tree enable systemd-networkd
cp tree/vmlinuz tree/initrd.img .
mke2fs -q -t ext4 -d tree disk 4G
rm -r tree debian.tar
"""


def build_image(image):
    """A kernel, a disk and the key to log in with. They are built only if the folder is not there yet."""
    if image.exists():
        return image
    image.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=image.parent) as scratch:
        draft = Path(scratch, "image")
        draft.mkdir()
        options = ["--quiet", "--mode=unshare", "--variant=apt", "--arch=amd64", f"--include={PACKAGES}"]
        for command in (
            ["mmdebstrap", *options, DEBIAN, "debian.tar"],
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key"],
            ["fakeroot", "sh", "-ec", MAKE_DISK],
        ):
            subprocess.run(["nice", *command], cwd=draft, check=True)
        return draft.rename(image)


class Ipc:
    """It works on its own copy of the image's disk."""

    def __init__(self, image, folder):
        self.image, self.folder, self.port = image, folder, free_port()
        self.processes = []
        self.forwards = []  # as options of ssh, which count from the next power-on
        subprocess.run(["cp", "--sparse=always", image / "disk", folder], check=True)
        self.stick = folder / "stick"
        self.stick.touch()
        os.truncate(self.stick, STICK_BYTES)
        self.ssh = ["ssh", "-F", "none", "-i", image / "key", "-p", str(self.port), "root@127.0.0.1"]
        self.ssh += ["-oBatchMode=yes", "-oIdentitiesOnly=yes", "-oLogLevel=ERROR", "-oConnectTimeout=20"]
        self.ssh += ["-oStrictHostKeyChecking=accept-new", f"-oUserKnownHostsFile={folder / 'hosts'}"]
        self.ssh += [f"-oControlPath={folder / 'ssh'}"]

    def power_on(self):
        machine = ["-accel", "tcg", "-cpu", "Nehalem", "-smp", "1", "-m", "2G", "-nodefaults"]
        screen = ["-display", "none", "-serial", f"file:{self.folder / 'console'}"]
        boot = ["-kernel", self.image / "vmlinuz", "-initrd", self.image / "initrd.img"]
        disk = ["-append", KERNEL_LINE, "-drive", f"file={self.folder / 'disk'},format=raw,if=virtio"]
        disk += ["-drive", f"file={self.stick},format=raw,if=virtio,readonly=on"]
        network = ["-nic", f"user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:{self.port}-:22"]
        qemu = subprocess.Popen(["nice", "qemu-system-x86_64", *machine, *screen, *boot, *disk, *network])
        self.processes.append(qemu)
        wait_for(lambda: qemu.poll() is not None or self.attempt("true").returncode == 0, PATIENCE_S)
        assert qemu.poll() is None, "qemu has stopped"
        options = ["-MN", "-oExitOnForwardFailure=yes", "-oStreamLocalBindUnlink=yes", "-q"]
        self.processes.append(subprocess.Popen([*self.ssh, *options, *self.forwards]))
        wait_for((self.folder / "ssh").exists, PATIENCE_S)

    def cut_power(self):
        """Whatever its kernel had not yet given to the disk is lost."""
        for process in self.processes:
            process.kill()
            process.wait()
        self.processes = []
        (self.folder / "ssh").unlink(missing_ok=True)

    def unpack(self, archive):
        """It comes on a second disk, because ssh and gzip are slow under emulation."""
        with gzip.open(archive) as files, self.stick.open("r+b") as stick:
            shutil.copyfileobj(files, stick)
        self.run("blockdev --flushbufs /dev/vdb && tar xf /dev/vdb")

    def attempt(self, command, given=b""):
        return subprocess.run([*self.ssh, command], input=given, capture_output=True, timeout=3 * PATIENCE_S)

    def run(self, command, given=b""):
        """As root. Returns what the command prints, and fails if it does."""
        done = self.attempt(command, given)
        assert done.returncode == 0, f"{command}\n{(done.stdout + done.stderr).decode()}"
        return done.stdout.decode()


def missing_tools():
    return [tool for tool in TOOLS if not shutil.which(tool)]
