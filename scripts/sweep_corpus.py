"""The inputs of scripts/sweep.py: downloads or builds what testdata/sweep lists."""

import json
import os
import shutil
import subprocess
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LISTS = ROOT / "testdata/sweep"

TOOLCHAIN_ENVIRONMENT = "toolchains"
# Google's Closure Compiler, which GraalVM 25 compiles to a native image.
NATIVE_IMAGE_PACKAGE = "google-closure-compiler-linux@20261209.0.0"


@dataclass(frozen=True)
class Bundle:
    """Files that are linted together. `populate(directory, root)` writes them into the empty directory `root`."""

    name: str
    package_count: int
    populate: Callable[[Path, Path], None]


def read_sections(file_name: str) -> dict[str, list[str]]:
    """Return the words below each [heading] of a list in LISTS."""
    sections: dict[str, list[str]] = {}
    words: list[str] = []
    for line in (LISTS / file_name).read_text().splitlines():
        if line.startswith("["):
            words = sections.setdefault(line.strip("[]"), [])
        elif not line.startswith("#"):
            words += line.split()
    return sections


def prepare_apt_command(architecture: str, directory: Path) -> list[str]:
    """Return an apt-get command with private package lists, so that the system's lists are not modified."""
    state = directory / ".apt" / architecture
    settings = {"APT::Architecture": architecture, "APT::Architectures::": architecture, "APT::Sandbox::User": "root",
                "Dir::State::Lists": state / "lists", "Dir::State::Status": "/dev/null", "Dir::Cache": state,
                "Dir::Cache::pkgcache": "pkgcache.bin"}  # container images disable it, and each call parses the lists
    command = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    if not (state / "updated").exists():
        (state / "lists/partial").mkdir(parents=True, exist_ok=True)
        subprocess.run([*command, "update"], check=True)
        (state / "updated").touch()
    return command


def unpack_debian_packages(architecture: str, packages: list[str], directory: Path, root: Path) -> None:
    subprocess.run([*prepare_apt_command(architecture, directory), "download", *packages], cwd=root.parent, check=True)
    for package in root.parent.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, root], check=True)


def prepare_conda_environment(name: str, directory: Path) -> Path:
    """Return the prefix of environment `name`, which is created again when its list of packages changes."""
    specs = [word.strip("()") for word in read_sections("conda-packages.txt")[name]]
    prefix = directory / ".conda/envs" / name
    stamp = prefix / "sweep-specs.txt"
    if not stamp.exists() or stamp.read_text().split() != specs:
        options = [] if name == TOOLCHAIN_ENVIRONMENT else ["--no-deps"]
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--root-prefix", directory / ".conda", "--name",
                        name, "--override-channels", "--channel", "conda-forge", *options, *specs], check=True)
        stamp.write_text("\n".join(specs))
    return prefix


def copy_conda_package(environment: str, spec: str, directory: Path, root: Path) -> None:
    """Hard-link the package as it was extracted, before the installation replaced the prefix in its binaries."""
    record = prepare_conda_environment(environment, directory) / "conda-meta" / f"{spec.replace('=', '-')}.json"
    shutil.copytree(json.loads(record.read_text())["extracted_package_dir"], root, symlinks=True,
                    copy_function=os.link, dirs_exist_ok=True)
    shutil.rmtree(root / "info")


def build_program(command: str, directory: Path, root: Path) -> None:
    prefix = prepare_conda_environment(TOOLCHAIN_ENVIRONMENT, directory)
    cache = directory / ".cache"
    environment = {"PATH": f"{prefix}/bin:{os.defpath}", "HOME": str(cache), "CONDA_PREFIX": str(prefix),
                   "CGO_ENABLED": "0", "ZIG_LOCAL_CACHE_DIR": str(cache / "zig"), "S": str(ROOT / "testdata/healthy")}
    sources = 'C="$S/m.c $S/a.c $S/b.c $S/d.c" CXX="$S/xm.cc $S/xa.cc $S/xb.cc"'
    subprocess.run(["sh", "-ec", f"{sources}; {command}"], cwd=root, env=environment, check=True)


def unpack_native_image(directory: Path, root: Path) -> None:
    subprocess.run(["npm", "pack", "--silent", "--cache", directory / ".cache/npm", NATIVE_IMAGE_PACKAGE],
                   cwd=root.parent, stdout=subprocess.DEVNULL, check=True)
    subprocess.run(["tar", "-xzf", *root.parent.glob("*.tgz"), "--strip-components=1", "package/compiler"],
                   cwd=root, check=True)


def list_debian_bundles() -> Iterator[Bundle]:
    for heading, words in read_sections("packages.txt").items():
        for packages in (word.split(",") for word in words):
            for architecture in heading.split():
                yield Bundle(f"{architecture}/{packages[0]}", len(packages),
                             partial(unpack_debian_packages, architecture, packages))


def list_current_bundles() -> Iterator[Bundle]:
    for environment, specs in read_sections("conda-packages.txt").items():
        for spec in specs:
            if not spec.startswith("("):
                yield Bundle(f"conda/{spec.split('=')[0]}", 1, partial(copy_conda_package, environment, spec))
    for name, command in tomllib.loads((LISTS / "programs.toml").read_text()).items():
        yield Bundle(f"built/{name}", 0, partial(build_program, command))
    yield Bundle("npm/native-image", 1, unpack_native_image)


PARTS = {"debian": list_debian_bundles, "current": list_current_bundles}


def remove_external_symlinks(root: Path) -> None:
    """A symlink into a package that is not unpacked under `root` would count as an unreadable input."""
    for path in list(root.rglob("*")):
        if path.is_symlink() and not (path.exists() and path.resolve().is_relative_to(root)):
            path.unlink()


def prepare_bundle(bundle: Bundle, directory: Path) -> None:
    """Create `directory`/`bundle.name` unless it exists. An interrupted run leaves no partial bundle."""
    target = directory / bundle.name
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as temp_directory:
        root = Path(temp_directory, "root")
        root.mkdir()
        bundle.populate(directory, root)
        remove_external_symlinks(root)
        root.rename(target)
