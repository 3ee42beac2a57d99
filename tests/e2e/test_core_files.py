"""Core input formats, and the lookup of module files."""

import shutil
import subprocess

import pytest
from cores import build_program, dump_core
from harness import get_symbol_range, lint, require_tools, run_dwlint, run_shell

BUILD_SCRIPT = """gcc -g -O1 -fPIC -shared $S/victim.c -o libvictim.so
         gcc -g -O1 $S/main.c -L. -lvictim -Wl,-rpath,"$PWD" -o app"""
SELECT_CORE_RULES = "--select=core-*"


def get_frames(report):
    return report.json["cores"][0]["threads"][0]["frames"]


def get_symbols(report):
    return [frame["symbol"] for frame in get_frames(report)]


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    directory = tmp_path_factory.mktemp("healthy")
    build_program(BUILD_SCRIPT, directory)
    return dump_core("./app", directory)


@pytest.mark.parametrize("tool", ["zstd", "lz4", "xz", "gzip"])
def test_a_compressed_core(tool, core, tmp_path):
    require_tools(tool)
    run_shell(f"{tool} -1 -c < '{core}' > compressed", tmp_path)
    assert get_frames(lint(SELECT_CORE_RULES, tmp_path / "compressed")) == get_frames(lint(SELECT_CORE_RULES, core))


@pytest.mark.parametrize("tool", ["cat", "zstd"])
def test_a_core_from_a_pipe(tool, core):
    require_tools(tool)
    with core.open("rb") as source, subprocess.Popen([tool], stdin=source, stdout=subprocess.PIPE) as writer:
        report = lint(SELECT_CORE_RULES, "-", stdin=writer.stdout)
    assert report.json["cores"][0]["path"] == "-" and get_symbols(report)[:3] == ["boom", "victim", "main"]


def test_core_may_exceed_the_package_compression_ratio_limit(core, tmp_path):
    require_tools("zstd")
    run_shell(f"""zstd -c < '{core}' > compressed; head -c 64M /dev/zero | zstd > zeros
                  for i in $(seq 18); do cat zeros; done >> compressed""", tmp_path)
    assert get_symbols(lint(SELECT_CORE_RULES, tmp_path / "compressed"))[0] == "boom"


def test_truncated_compressed_core_is_rejected(core, tmp_path):
    require_tools("zstd")
    run_shell(f"zstd -c < '{core}' > compressed; truncate -s -100 compressed", tmp_path)
    assert run_dwlint(SELECT_CORE_RULES, tmp_path / "compressed").returncode == 2


def test_directory_of_cores(core, tmp_path):
    require_tools("zstd")
    run_shell(f"cp '{core}' core.1; zstd -c < core.1 > core.2.zst; echo text > notes", tmp_path)
    report = lint(SELECT_CORE_RULES, tmp_path)
    assert [entry["path"] for entry in report.json["cores"]] == [f"{tmp_path}/core.1", f"{tmp_path}/core.2.zst"]
    assert report.json["summary"]["passed_over"] == 1

    shutil.copy(core.parent / "app", tmp_path)
    report = lint(SELECT_CORE_RULES, tmp_path)
    assert not report.json.get("cores") and report.json["summary"]["passed_over"] == 3


@pytest.fixture
def moved_library_directory(tmp_path):
    """A directory with a core whose library was moved to moved/other-name."""
    build_program(BUILD_SCRIPT, tmp_path)
    dump_core("./app", tmp_path)
    run_shell("mkdir moved; mv libvictim.so moved/other-name", tmp_path)
    return tmp_path


@pytest.mark.parametrize("path", ["moved", "moved/other-name", "moved.tar"])
def test_module_is_found_among_the_inputs(path, moved_library_directory):
    run_shell("tar cf moved.tar moved", moved_library_directory)
    assert "core-module-missing" in lint(SELECT_CORE_RULES, "core", cwd=moved_library_directory).rules
    report = lint(SELECT_CORE_RULES, "core", path, cwd=moved_library_directory)
    assert not report.rules and get_symbols(report)[:3] == ["boom", "victim", "main"]


def test_missing_module_breaks_the_stack_if_its_own_rule_is_disabled(moved_library_directory):
    assert "core-stack-broken" not in lint(SELECT_CORE_RULES, "core", cwd=moved_library_directory).rules
    assert lint("--select=core-stack-broken", "core", cwd=moved_library_directory).rules == {"core-stack-broken"}
    assert lint("--select=core-stack-broken", "core", "moved", cwd=moved_library_directory).status == 0


def test_different_build_among_the_inputs_is_not_used(moved_library_directory):
    build_program("gcc -g -O1 -fPIC -shared -DREBUILT $S/victim.c -o moved/libvictim.so", moved_library_directory)
    report = lint(SELECT_CORE_RULES, "core", "moved/libvictim.so", cwd=moved_library_directory)
    assert "core-module-missing" in report.rules


@pytest.mark.parametrize("name, arguments", [("moved/debug", ["moved/debug"]), ("libvictim.so.debug", [])])
def test_debug_file_alone_provides_symbols_and_lines(name, arguments, moved_library_directory):
    run_shell(f"objcopy --only-keep-debug moved/other-name {name}; rm moved/other-name", moved_library_directory)
    report = lint(SELECT_CORE_RULES, "core", *arguments, cwd=moved_library_directory)
    assert get_symbols(report)[1] == "victim" and get_frames(report)[1]["source"]["line"] == 9
    assert "its debug file" in report.get_findings("core-module-missing")[0]["message"] and report.status == 1


def test_a_match_by_layout_is_unverified(tmp_path):
    build_program("gcc -g -O1 -Wl,--build-id=none $S/main.c $S/victim.c -o app", tmp_path)
    core = dump_core("./app", tmp_path)
    report = lint(SELECT_CORE_RULES, core)
    assert [finding["severity"] for finding in report.get_findings("core-module-unverified")] == ["warning"]
    assert "core-module-unverified" in get_frames(report)[0]["findings"] and report.status == 0
    assert "is sufficient" not in run_dwlint(SELECT_CORE_RULES, core).stdout


def test_match_by_build_id_is_verified(core):
    assert not lint(SELECT_CORE_RULES, core).rules


@pytest.mark.parametrize("by", ["kernel", "gdb"])
def test_elf_image_embedded_in_the_executable(by, tmp_path):
    (tmp_path / "leaf.c").write_text("long leaf(long *p) { return *p + 1; }\n")
    build_program("""gcc -g -O1 -shared -nostdlib leaf.c -o payload; gcc -g $S/map_and_call.c -o app
             truncate -s 65536 app; cat payload >> app""", tmp_path)
    page, entry = divmod(get_symbol_range(tmp_path / "payload", "leaf").start, 4096)
    core = dump_core(f"./app app {65536 + page * 4096} {entry}", tmp_path, by)
    report = lint(SELECT_CORE_RULES, core)
    assert get_symbols(report)[:2] == ["leaf", "main"] and get_frames(report)[0]["module"].endswith("app(@0x10000)")
    assert report.rules == {"core-module-unverified"}
    assert "Frame #0 is in app(@0x10000), an image inside a file" in run_dwlint(SELECT_CORE_RULES, core).stdout

    (tmp_path / "app").unlink()
    report = lint(SELECT_CORE_RULES, core)
    assert get_frames(report)[0]["lacks"] == "module-file" and "core-jit-no-unwind" not in report.rules


@pytest.mark.parametrize("by", ["kernel", "gdb"])
@pytest.mark.parametrize("file_exists", [True, False])
def test_code_from_a_pe_file_is_neither_generated_nor_missing(by, file_exists, tmp_path):
    build_program("gcc -g $S/map_and_call.c -o app", tmp_path)
    load_and_return = b"\x8b\x07\xc3"
    (tmp_path / "App.dll").write_bytes(b"MZ".ljust(4096, b"\0") + load_and_return.ljust(4096, b"\0"))
    core = dump_core("./app App.dll 4096 0", tmp_path, by)
    if not file_exists:
        (tmp_path / "App.dll").unlink()
    report = lint(SELECT_CORE_RULES, core)
    assert not report.rules & {"core-module-missing", "core-jit-no-unwind"}
    assert get_frames(report)[0]["lacks"] == "elf" and get_symbols(report)[1] == "main"
    assert "App.dll" in run_dwlint(SELECT_CORE_RULES, core).stdout
