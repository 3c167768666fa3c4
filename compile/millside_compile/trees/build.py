"""Builds the kernel and a model's tables into a shared library."""

import os
import shlex
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

from millside.bundle.manifest import this_platform
from millside.errors import MillsideError

ELF_MACHINES = {"x86_64-linux": 62, "aarch64-linux": 183}
# Nothing is linked, so the library loads with any glibc, and zig need not first build a C library of its own.
FLAGS = (
    "-O3 -shared -fPIC -ffreestanding -nostdlib -fno-stack-protector -ffp-contract=off -fvisibility=hidden -s"
)


def target_platform(target: str | None) -> str:
    """`aarch64`, `arm64` and `aarch64-linux-gnu` all mean aarch64-linux."""
    name = (target or this_platform()).lower().replace("x86-64", "x86_64").replace("amd64", "x86_64")
    name = name.replace("arm64", "aarch64")
    for known in ELF_MACHINES:
        if name in (known, known.removesuffix("-linux"), f"{known}-gnu"):
            return known
    raise MillsideError(f"trees compile on and for {' and '.join(ELF_MACHINES)}, not for {name}")


def build(folder: Path, platform: str, compiler: str | None) -> bytes:
    """`compiler` is a command such as $CC. Without one, zig builds for the platform's oldest CPUs."""
    if compiler:
        command = shlex.split(compiler)
    else:
        command = [str(files("ziglang") / "zig"), "cc", "-target", f"{platform}-gnu"]
    shutil.copy(Path(__file__).with_name("kernel.c"), folder)
    # A cache of its own: zig's does not notice when an included table changes.
    cache = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(folder / platform))
    try:
        done = subprocess.run(
            [*command, *FLAGS.split(), "kernel.c", "-o", "model.so"],
            cwd=folder,
            env=os.environ | cache,
            capture_output=True,
            text=True,
        )
    except OSError as error:
        raise MillsideError(
            f"cannot run the C compiler {command[0]} (is $CC right?): {error.strerror}"
        ) from error
    if done.returncode:
        raise MillsideError(f"the C compiler {command[0]} failed:\n{done.stderr[-2000:]}")
    library = (folder / "model.so").read_bytes()
    if int.from_bytes(library[18:20], "little") != ELF_MACHINES[platform]:
        raise MillsideError(
            f"{command[0]} does not build for {platform}: unset $CC, or name a cross compiler"
        )
    return library
