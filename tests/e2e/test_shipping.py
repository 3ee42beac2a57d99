"""The relocatable tarball runs without system libraries, and the GitHub Action runs the gate with it."""

import os
import re
import shutil
import subprocess
import zipfile

import pytest
import yaml
from harness import DWLINT, ROOT, require_tools, run_dwlint, run_shell
from libraries import build_library

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    require_tools("dpkg-query", "cc")
    if re.search(r"lib[at]san", run_shell(f"ldd '{DWLINT}'", ".")):
        pytest.skip("a sanitizer's build is not shipped")
    directory = tmp_path_factory.mktemp("tarball")
    return run_shell(f"GZIP=-1 DWLINT='{DWLINT}' '{ROOT}/scripts/make-tarball' 'out put'", directory).strip()


@pytest.fixture(scope="module")
def minimal_root(tarball, tmp_path_factory):
    """Busybox, the tarball and two inputs: no loader, no libc, no /proc and no /dev."""
    require_tools("busybox")
    root = tmp_path_factory.mktemp("root")
    inputs = tmp_path_factory.mktemp("inputs")
    build_library(inputs / "good.so").rename(root / "good.so")
    build_library(inputs / "bad.so", ["bare"]).rename(root / "bad.so")
    shutil.copy(tarball, root / "dwlint.tar.gz")
    shutil.rmtree(inputs)  # a report has `fix:` lines only where the source is on disk
    run_shell(f"""mkdir bin tmp; cp '{shutil.which("busybox")}' bin
           for tool in sh tar readlink mkdir ln mv; do ln -s busybox bin/$tool; done""", root)
    enter = ["chroot"] if os.geteuid() == 0 else ["unshare", "--map-root-user", "--root"]
    if subprocess.run([*enter, "/", "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not change the root")

    def run_in_chroot(script):
        return subprocess.run([shutil.which(enter[0]), *enter[1:], root, "/bin/sh", "-ec", script],
                              capture_output=True, text=True, env={"PATH": "/bin"})

    done = run_in_chroot("mkdir '/my tools'; tar -xzf /dwlint.tar.gz -C '/my tools';"
                         "ln -s /my*/dwlint-*/bin/dwlint /bin")
    assert done.returncode == 0, done.stderr
    return root, run_in_chroot


def test_tarball_runs_with_only_busybox(minimal_root):
    root, run_in_chroot = minimal_root
    assert run_in_chroot("/my*/dwlint-*/bin/dwlint good.so").returncode == 0
    done = run_in_chroot("cd /bin; dwlint -j2 --report json:/report ../good.so ../bad.so")
    expected = run_dwlint("../good.so", "../bad.so", cwd=root / "bin").stdout
    assert (done.returncode, done.stdout, done.stderr) == (1, expected, "")
    assert "fde-missing" in (root / "report").read_text()


def test_tarball_reads_packages_in_chroot(minimal_root):
    root, run_in_chroot = minimal_root
    with zipfile.ZipFile(root / "a.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(root / "bad.so", "caf\u00e9.so")
    done = run_in_chroot("TMPDIR=/tmp dwlint a.whl")
    assert done.returncode == 1 and "a.whl(caf\u00e9.so): 1 error" in done.stdout, done


def test_each_library_has_its_licence(minimal_root):
    (top,) = minimal_root[0].glob("my*/dwlint-*")
    packages = dict(line.split("\t")[:2] for line in (top / "licenses/SOURCES").read_text().splitlines()[1:])
    libraries = {path.name for path in (top / "lib").rglob("*") if path.is_file()} - {"ld.so"}
    assert {"libc.so.6", "libarchive.so.13"} <= libraries
    for name in [*libraries, "libiberty.a"]:
        text = (top / f"licenses/{packages[name]}.copyright").read_text()
        for common in re.findall(r"/usr/share/(common-licenses/[\w.-]*\w)", text):
            assert (top / "licenses" / common).exists()


def run_action(directory, environment=(), **inputs):
    """Emulates the runner for action.yml. Returns the finished process and the job summary."""
    (step,) = ACTION["runs"]["steps"]
    assert "${{" not in step["run"] and set(inputs) <= set(ACTION["inputs"])
    variables = {key: inputs.get(re.fullmatch(r"\${{ inputs\.(\S+) }}", value)[1], "")
                 for key, value in step["env"].items()}
    summary, output = directory / "summary", directory / "output"
    summary.write_text("earlier\n")
    output.write_text("")
    done = subprocess.run(["sh", "-ec", step["run"]], cwd=directory, capture_output=True, text=True, env={
        "PATH": os.environ["PATH"], "GITHUB_ACTION_PATH": ROOT, "RUNNER_TEMP": directory,
        "GITHUB_STEP_SUMMARY": summary,
        "GITHUB_OUTPUT": output, **variables, **dict(environment)})
    assert output.read_text() == f"status={done.returncode}\n", done.stderr
    return done, summary.read_text()


def test_the_action_fails_with_annotations_and_a_summary(tarball, tmp_path):
    name = "-a $(touch ran) *.so"
    build_library(tmp_path / name, ["bare"])
    build_library(tmp_path / "good.so")
    done, summary = run_action(tmp_path, tarball=tarball, paths=f"{name}\ngood.so\n", sarif="my log.sarif")
    assert done.returncode == 1 and not (tmp_path / "ran").exists()
    assert "\n::error file=code.s," in done.stdout and "[fde-missing]" in done.stdout
    assert summary.startswith("earlier\n## dwlint: failed\n\n2 files: 1 error")
    assert "fde-missing" in (tmp_path / "my log.sarif").read_text()


def test_the_action_asks_for_a_tarball_and_takes_a_baseline(tarball, tmp_path):
    run_dwlint("--write-baseline=known.json", build_library(tmp_path / "lib.so", ["bare"]), cwd=tmp_path)
    run_shell(f"""mkdir scripts; cp '{ROOT}/scripts/action' scripts
           echo "echo '{tarball}'" >scripts/make-tarball; chmod +x scripts/make-tarball""", tmp_path)
    done, summary = run_action(tmp_path, {"GITHUB_ACTION_PATH": tmp_path}, paths="lib.so", baseline="known.json",
                               options="--select=fde-*\n--all")
    assert done.returncode == 0 and "## dwlint: passed" in summary and "1 in the baseline" in summary


def test_the_action_compares_two_builds(tarball, tmp_path):
    build_library(tmp_path / "old.so", ["bare"])
    build_library(tmp_path / "new.so", ["bare"])
    done, summary = run_action(tmp_path, tarball=tarball, paths="new.so", compare="old.so")
    assert done.returncode == 0 and "1 file compared with `old.so`" in summary
    done, summary = run_action(tmp_path, tarball=tarball, paths="new.so\nold.so", compare="old.so\nnew.so\n")
    assert done.returncode == 0 and "2 files compared with" in summary


@pytest.mark.parametrize("inputs", [{"tarball": "none.tar.gz"}, {"options": "--no-such-option"}, {"paths": ""}])
def test_the_action_does_not_pass_without_checking(tarball, tmp_path, inputs):
    build_library(tmp_path / "lib.so")
    done, summary = run_action(tmp_path, **{"tarball": tarball, "paths": "lib.so", **inputs})
    assert done.returncode == 2 and "::error" in done.stdout and "nothing was checked" in summary


def test_the_readmes_workflow_names_real_inputs():
    workflow = yaml.safe_load(re.search(r"```yaml\n(name: .*?)```", (ROOT / "README.md").read_text(), re.S)[1])
    assert [job["container"] for job in workflow["jobs"].values()] == ["gcc:16"]
    (step,) = [step for job in workflow["jobs"].values() for step in job["steps"] if "/dwlint@" in step.get("uses", "")]
    assert workflow["permissions"] == {"contents": "read", "security-events": "write", "actions": "read"}
    assert {"paths"} <= set(step["with"]) <= set(ACTION["inputs"])


def test_an_older_compiler_is_rejected_with_the_required_version(tmp_path):
    require_tools("meson", "gcc-12")
    done = subprocess.run(["meson", "setup", tmp_path, ROOT], capture_output=True, text=True,
                          env={**os.environ, "CC": "gcc-12"})
    assert done.returncode != 0 and "requires GCC 16 or later, but the C compiler is gcc 12" in done.stdout
