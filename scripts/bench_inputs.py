"""Builds or downloads the benchmark's inputs on Debian. Existing inputs are reused."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sweep_corpus import NATIVE_IMAGE_PACKAGE

GOOGLETEST = Path("/usr/src/googletest")
GMOCK_TESTS = ["actions", "more-actions", "spec-builders"] + [
    f"matchers-{part}" for part in ("containers", "comparisons", "arithmetic", "misc")
]


def run_command(*command: str | Path, cwd: Path) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def unpack_packages(temp_dir: Path, *packages: str, members: str = "*") -> Path:
    """Download Debian packages without installing them, and return the root of their files."""
    run_command("apt-get", "download", *packages, cwd=temp_dir)
    for package in sorted(temp_dir.glob("*.deb")):
        with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as archive:
            subprocess.run(["tar", "-x", "--wildcards", members], stdin=archive.stdout, cwd=temp_dir, check=True)
    return temp_dir


def make_gmock(temp_dir: Path) -> list[Path]:
    sources = [GOOGLETEST / "googletest/src/gtest-all.cc", GOOGLETEST / "googlemock/src/gmock-all.cc"]
    sources += [GOOGLETEST / f"googlemock/test/gmock-{name}_test.cc" for name in GMOCK_TESTS]
    includes = [
        f"-I{GOOGLETEST}/google{part}{subdirectory}" for subdirectory in ("", "/include") for part in ("test", "mock")
    ]

    def compile_source(source: Path) -> None:
        run_command("clang++-22", "-std=c++17", "-w", "-g", "-O1", "-c", *includes, source, cwd=temp_dir)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(compile_source, sources))
    linker = shutil.which("ld.lld-22") or "ld.lld-22"
    run_command("clang++-22", f"--ld-path={linker}", *sorted(temp_dir.glob("*.o")), "-o", "gmock", cwd=temp_dir)
    return [temp_dir / "gmock"]


def make_gocompile(temp_dir: Path) -> list[Path]:
    cache = f"GOCACHE={temp_dir}/cache"
    run_command("env", cache, "GOFLAGS=", "go", "build", "-o", "gocompile", "cmd/compile", cwd=temp_dir)
    return [temp_dir / "gocompile"]


def make_librbd(temp_dir: Path) -> list[Path]:
    root = unpack_packages(temp_dir, "librbd1", "librbd1-dbg")
    library = next(root.glob("usr/lib/*/librbd.so.1")).resolve()
    build_id = run_command("readelf", "-n", library, cwd=temp_dir).split("Build ID: ")[1].split()[0]
    debug_file = root / f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    return [debug_file.rename(temp_dir / "librbd.so.debug"), library.rename(temp_dir / "librbd.so")]


def make_native_image(temp_dir: Path) -> list[Path]:
    archive = run_command("npm", "pack", "--silent", NATIVE_IMAGE_PACKAGE, cwd=temp_dir).strip()
    run_command("tar", "-xzf", archive, "package/compiler", cwd=temp_dir)
    return [(temp_dir / "package/compiler").rename(temp_dir / "native-image")]


def make_vmlinux(temp_dir: Path) -> list[Path]:
    names = run_command("apt-cache", "pkgnames", "linux-image-6.1.0-", cwd=temp_dir)
    revisions = re.findall(r"^linux-image-6\.1\.0-(\d+)-cloud-amd64-dbg$", names, re.M)
    if not revisions:
        sys.exit("bench: no package matches linux-image-6.1.0-*-cloud-amd64-dbg; run apt-get update")
    package = f"linux-image-6.1.0-{max(map(int, revisions))}-cloud-amd64-dbg"
    root = unpack_packages(temp_dir, package, members="./usr/lib/debug/boot/vmlinux-*")
    return [next(root.glob("usr/lib/debug/boot/vmlinux-*")).rename(temp_dir / "vmlinux")]


def make_rustc(temp_dir: Path) -> list[Path]:
    root = unpack_packages(temp_dir, "libstd-rust-1.63")
    return [next(root.glob("usr/lib/*/librustc_driver-*.so")).rename(temp_dir / "rustc.so")]


def make_libc_packages(temp_dir: Path) -> list[Path]:
    run_command("apt-get", "download", "libc6", "libc6-dbg", cwd=temp_dir)
    return [next(temp_dir.glob(f"{name}_*.deb")).rename(temp_dir / f"{name}.deb") for name in ("libc6-dbg", "libc6")]


# Each builder returns the input's main file last, so that its existence implies that the others exist.
BUILDERS: dict[str, Callable[[Path], list[Path]]] = {
    "gmock": make_gmock,
    "gocompile": make_gocompile,
    "librbd.so": make_librbd,
    "native-image": make_native_image,
    "vmlinux": make_vmlinux,
    "rustc.so": make_rustc,
    "libc6.deb": make_libc_packages,
}


def prepare_input(name: str, directory: Path) -> None:
    if (directory / name).exists():
        return
    print(f"bench: making {directory / name}", file=sys.stderr)
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as temp_dir:
        for path in BUILDERS[name](Path(temp_dir).resolve()):
            path.rename(directory / path.name)
