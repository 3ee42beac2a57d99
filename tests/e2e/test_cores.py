"""Lints the core dumps of real programs."""

import random
import re
import shutil
from pathlib import Path

import pytest
from cores import (AARCH64_ROOT, build_program, dump_aarch64_core, dump_core, get_gdb_stacks, get_stacks,
                   kernel_writes_cores)
from debuginfod_server import serve_debuginfod
from elf_file import PT_NOTE, ElfFile
from harness import lint, require_tools, run_dwlint, run_shell

# Tests of stacks select only these rules, to avoid the cost of fully linting the C library.
SELECT_FAST_RULES = "--select=core-*,fde-*,debug-*"
WITH_LIBRARY = """
    gcc -g -shared -fPIC {flags} {source} -o libvictim.so
    gcc -g "$S/main.c" -L. -lvictim -Wl,-rpath,"$PWD" -o program
"""

parametrize_core_writer = pytest.mark.parametrize("by", ["kernel", "gdb"])


def dump_core_with_library(directory, source='"$S/victim.c"', flags="", by="kernel"):
    build_program(WITH_LIBRARY.format(source=source, flags=flags), directory)
    return dump_core("./program", directory, by)


def get_first_thread(report):
    return report.json["cores"][0]["threads"][0]


def get_symbols(thread):
    return [frame["symbol"] for frame in thread["frames"]]


def get_unwind_error(thread):
    assert thread["complete"] == (thread["broken"] is None)
    return thread["broken"] and (thread["broken"]["frame"], thread["broken"]["cause"])


def get_module(report, name):
    file, = (file for file in report.json["files"] if Path(file["path"]).name == name)
    return file


def get_rules(file):
    return [(finding["rule"], finding["severity"]) for finding in file["findings"]]


@pytest.fixture(autouse=True)
def require_libc_debug_info():
    """Every stack has frames in the C library."""
    require_tools("/usr/share/doc/libc6-dbg")


@pytest.fixture(scope="module")
def valid_core(tmp_path_factory):
    return dump_core_with_library(tmp_path_factory.mktemp("healthy"))


@pytest.fixture(scope="module")
def crash_program(tmp_path_factory):
    directory = tmp_path_factory.mktemp("crash_modes")
    build_program('gcc -g -w "$S/crash_modes.c" -o program', directory)
    return directory / "program"


def test_valid_core(valid_core):
    report = lint(valid_core)
    core, = report.json["cores"]
    assert (core["path"], core["signal"], core["fault_address"]) == (str(valid_core), "SIGSEGV", "0x18")
    assert [file["path"] for file in report.json["files"]] == [str(valid_core), *core["modules"]]
    assert {"program", "libvictim.so", "libc.so.6", "[vdso]"} <= {Path(path).name for path in core["modules"]}
    assert report.status == 0

    thread = get_first_thread(report)
    assert get_unwind_error(thread) is None and get_symbols(thread)[:3] == ["boom", "victim", "main"]
    boom, victim = thread["frames"][:2]
    assert [(call["symbol"], call["source"]["line"], call["called_at"]["line"]) for call in boom["inlined"]] == [
        ("write_pointer", 6, 11)]
    assert victim["module"] == str(valid_core.parent / "libvictim.so") and not victim["guessed"]
    assert run_shell(f"addr2line -fe libvictim.so {victim['address']}", valid_core.parent).startswith("victim")
    assert get_stacks(report) == get_gdb_stacks("program", valid_core)


def test_text_report_of_a_valid_core(valid_core):
    text = " ".join(run_dwlint(SELECT_FAST_RULES, valid_core).stdout.split())
    expected_order = ["SIGSEGV at address 0x18 (a null pointer), in write_pointer at main.c:6",
                      "the debug info is sufficient", "(got the signal)", "inlined into boom",
                      "libvictim.so: 0 errors"]
    assert sorted(expected_order, key=text.index) == expected_order


@pytest.mark.parametrize("by, flags", [("kernel", "-O2"), ("kernel", "-O2 -static"), ("gdb", "-O2 -no-pie")])
def test_thread_stacks_match_gdb(tmp_path, by, flags):
    build_program(f'gcc -g {flags} -pthread "$S/threads.c" -o program', tmp_path)
    core = dump_core("./program", tmp_path, by)
    report = lint(SELECT_FAST_RULES, core)
    threads = report.json["cores"][0]["threads"]
    assert [get_unwind_error(thread) for thread in threads] == [None] * 4
    assert threads[0]["frames"][0]["module"] == "[vdso]" and not get_module(report, "[vdso]")["findings"]
    assert get_stacks(report) == get_gdb_stacks("program", core)
    text = run_dwlint(SELECT_FAST_RULES, core).stdout
    assert text.count(" work at ") == 1 and re.search(r"Threads \d+, \d+, \d+, with the same stack", text)


@parametrize_core_writer
def test_a_signal_handler_on_the_stack(tmp_path, by):
    build_program('gcc -g -O1 "$S/handler.c" -o program', tmp_path)
    core = dump_core("./program", tmp_path, by, passed_signal="SIGSEGV")
    report = lint(SELECT_FAST_RULES, core)
    thread = get_first_thread(report)
    assert report.json["cores"][0]["signal"] == "SIGABRT" and get_unwind_error(thread) is None
    index = get_symbols(thread).index("handler")
    assert thread["frames"][index + 1]["signal_frame"] and get_symbols(thread)[index + 2:index + 4] == ["boom", "main"]
    assert get_stacks(report) == get_gdb_stacks("program", core)


@parametrize_core_writer
def test_a_library_without_an_fde(tmp_path, by):
    core = dump_core_with_library(tmp_path, '"$T/frames/victim.S"', "-DNO_CFI", by)
    report = lint(SELECT_FAST_RULES, core)
    thread = get_first_thread(report)
    assert report.status == 1 and get_unwind_error(thread) == (1, "no-fde")
    assert thread["frames"][1]["findings"] == ["fde-missing"]
    assert [frame["found_by"] for frame in thread["frames"][:4]] == ["registers", "cfi", "code", "cfi"]
    # Line wrapping depends on the length of tmp_path.
    text = " ".join(run_dwlint(SELECT_FAST_RULES, core).stdout.split())
    expected_order = ["breaks at frame #1", "[core-stack-broken]", "found from the machine code", "error: no FDE",
                      "errors of fde-missing"]
    assert sorted(expected_order, key=text.index) == expected_order and "is sufficient" not in text


def test_the_gate_applies_to_modules(tmp_path):
    core = dump_core_with_library(tmp_path, '"$T/frames/victim.S"', "-DNO_CFI")
    assert run_dwlint(SELECT_FAST_RULES, "--warning=fde-missing", core).returncode == 1
    assert run_dwlint(SELECT_FAST_RULES, "--warning=fde-missing,core-stack-broken", core).returncode == 0
    assert run_dwlint(SELECT_FAST_RULES, "--fail-on=never", core).returncode == 0
    (tmp_path / "excepted.ini").write_text("[exception]\nrule = fde-missing\nfile = libvictim.so\nreason = known\n")
    assert run_dwlint("--select=fde-*", "--config", tmp_path / "excepted.ini", core).returncode == 0
    result = run_dwlint(SELECT_FAST_RULES, "--write-baseline", tmp_path / "known.json", tmp_path / "libvictim.so")
    assert result.returncode == 0
    baseline_result = run_dwlint("--select=fde-*", "--baseline", tmp_path / "known.json", core)
    assert baseline_result.returncode == 0 and "the baseline has it" in baseline_result.stdout


# With offset 32 the CFI skips a frame, but still yields a valid return address.
@pytest.mark.parametrize("offset", [8, 32])
def test_wrong_cfi_is_reported_at_the_frame_where_unwinding_fails(tmp_path, offset):
    build_program(f"sed 's/offset 16/offset {offset}/' \"$T/frames/victim.S\" > wrong.S", tmp_path)
    thread = get_first_thread(lint("--select=cfi-*", dump_core_with_library(tmp_path, "wrong.S")))
    assert get_unwind_error(thread) == (1, "wrong-cfi") and "cfi-wrong-at-call" in thread["frames"][1]["findings"]


def test_overlapping_units(tmp_path):
    (tmp_path / "before.c").write_text("int before(void) { return 1; }\n")
    build_program("""gcc -g -S before.c
             sed -i 's/^\\t.quad\\t.Letext0-.Ltext0$/\\t.quad\\t34/' before.s""", tmp_path)
    core = dump_core_with_library(tmp_path, 'before.s "$S/victim.c" before.c', "-Dbefore=after")
    frames = get_first_thread(lint("--select=cu-overlap", core))["frames"]
    assert [frame["findings"] for frame in frames[:3]] == [[], ["cu-overlap"], []]
    assert "is sufficient" not in run_dwlint("--select=cu-overlap", core).stdout


@pytest.mark.parametrize("script, missing_info", [
    ('gcc -shared -fPIC "$S/victim.c" -o libvictim.so', "module-debug-info"),
    ('gcc -c -fPIC "$S/victim.c"; echo "void f(void) {}" | gcc -g -shared victim.o -xc - -o libvictim.so',
     "function-debug-info"),
    ('cp "$S/victim.c" .; gcc -g -shared -fPIC victim.c -o libvictim.so; mkdir moved; mv victim.c moved',
     "source-file"),
])
def test_frames_with_missing_info(tmp_path, script, missing_info):
    build_program(script + '\ngcc -g "$S/main.c" -L. -lvictim -Wl,-rpath,"$PWD" -o program', tmp_path)
    core = dump_core("./program", tmp_path)
    frames = get_first_thread(lint(SELECT_FAST_RULES, core))["frames"]
    assert [frame["lacks"] for frame in frames[:3]] == [None, missing_info, None]
    if missing_info == "source-file":
        mapped = lint(SELECT_FAST_RULES, f"--source-map={tmp_path}={tmp_path}/moved", core)
        assert get_first_thread(mapped)["frames"][1]["lacks"] is None


def test_missing_debug_info_is_an_error_only_in_modules_with_frames(tmp_path):
    build_program("""gcc -shared -fPIC "$S/victim.c" -o libvictim.so
             echo 'void unused(void) {}' | gcc -shared -xc - -o libunused.so
             gcc -g "$S/main.c" -L. -Wl,--no-as-needed -lvictim -lunused -Wl,-rpath,"$PWD" -o program""", tmp_path)
    report = lint(SELECT_FAST_RULES, dump_core("./program", tmp_path))
    assert get_rules(get_module(report, "libvictim.so")) == [("debug-info-missing", "error")]
    assert get_rules(get_module(report, "libunused.so")) == [("debug-info-missing", "warning")]


@parametrize_core_writer
def test_a_replaced_library(tmp_path, by):
    core = dump_core_with_library(tmp_path, by=by)
    build_program("""mkdir old; mv libvictim.so old
                     gcc -g -DNO_CFI -shared "$T/frames/victim.S" -o libvictim.so""", tmp_path)
    report = lint(SELECT_FAST_RULES, core)
    assert report.status == 1 and get_rules(get_module(report, "libvictim.so")) == [("core-module-mismatch", "error")]
    thread = get_first_thread(report)
    assert get_unwind_error(thread) == (1, "no-module-file") and get_symbols(thread)[:3] == ["boom", None, "main"]
    assert thread["frames"][1]["findings"] == ["core-module-mismatch"]
    debug_dir_report = lint(SELECT_FAST_RULES, "--debug-dir", tmp_path / "old", core)
    assert debug_dir_report.status == 0 and get_unwind_error(get_first_thread(debug_dir_report)) is None


@pytest.mark.parametrize("replacement_command", ["true", "mkfifo libvictim.so", "echo text > libvictim.so"])
def test_a_deleted_library(tmp_path, replacement_command):
    core = dump_core_with_library(tmp_path)
    run_shell(f"rm libvictim.so; {replacement_command}", tmp_path)
    report = lint(SELECT_FAST_RULES, core)
    assert report.status == 1 and get_rules(get_module(report, "libvictim.so")) == [("core-module-missing", "error")]
    assert get_module(report, "libvictim.so")["build_id"] in report.errors[0]["message"]


def test_a_sysroot(tmp_path):
    core = dump_core_with_library(tmp_path)
    run_shell("""mkdir -p "root$PWD" root/usr/lib/debug; mv program "root$PWD"
          objcopy --only-keep-debug libvictim.so root/usr/lib/debug/libvictim.debug
          objcopy -g --add-gnu-debuglink=root/usr/lib/debug/libvictim.debug libvictim.so "root$PWD/libvictim.so"
          rm libvictim.so""", tmp_path)
    assert len(lint(SELECT_FAST_RULES, core).get_findings("core-module-missing")) == 2
    report = lint(SELECT_FAST_RULES, "--sysroot", tmp_path / "root", core)
    assert report.status == 0 and get_first_thread(report)["frames"][1]["source"]["line"] == 9


def test_debuginfod_provides_a_deleted_library_only_when_enabled(tmp_path):
    require_tools("debuginfod")
    core = dump_core_with_library(tmp_path)
    run_shell("mkdir served; mv libvictim.so served", tmp_path)
    build_id = get_module(lint(SELECT_FAST_RULES, core), "libvictim.so")["build_id"]
    with serve_debuginfod(tmp_path, [build_id]) as environment:
        assert lint(SELECT_FAST_RULES, core, env=environment).get_findings("core-module-missing")
        assert not (tmp_path / "cache").exists()
        report = lint(SELECT_FAST_RULES, "--debuginfod", core, env=environment)
    frame = get_first_thread(report)["frames"][1]
    assert report.status == 0 and (frame["module"], frame["symbol"]) == (str(tmp_path / "libvictim.so"), "victim")


def test_a_crash_before_main_ends_in_the_loader(tmp_path):
    (tmp_path / "early.c").write_text("__attribute__((constructor)) void victim(void) { __builtin_trap(); }\n")
    core = dump_core_with_library(tmp_path, "early.c")
    assert "the debug info is sufficient" in run_dwlint(SELECT_FAST_RULES, core).stdout


def test_library_mapped_as_data_is_not_a_module(crash_program, tmp_path):
    build_program('gcc -shared -fPIC "$S/victim.c" -o data.so', tmp_path)
    for by in ("kernel", "gdb"):
        report = lint(SELECT_FAST_RULES, dump_core(f"{crash_program} map", tmp_path, by))
        assert not any("data.so" in path for path in report.json["cores"][0]["modules"])


def test_a_core_without_its_stack(valid_core, tmp_path):
    core = ElfFile(valid_core)
    notes, = core.get_segments(PT_NOTE)
    if notes.offset > len(core.data) // 2:
        pytest.skip("gdb writes the registers last")
    (tmp_path / "core").write_bytes(core.data[:len(core.data) // 2])
    report = lint(SELECT_FAST_RULES, tmp_path / "core")
    assert report.status == 1 and [finding["rule"] for finding in report.errors] == ["core-truncated"]
    thread = get_first_thread(report)
    assert get_symbols(thread) == ["boom"] and get_unwind_error(thread) == (0, "core-truncated")
    assert get_module(report, "libvictim.so")["coverage"]["unwind"]["covered"] == 1


def test_core_without_notes_still_lists_the_libraries(tmp_path):
    core = dump_core_with_library(tmp_path, by="gdb")
    notes, = ElfFile(core).get_segments(PT_NOTE)
    core.write_bytes(core.read_bytes()[:notes.offset])
    report = lint(SELECT_FAST_RULES, core)
    assert report.status == 1 and report.get_findings("core-truncated") and report.json["cores"][0]["threads"] == []
    assert get_module(report, "libvictim.so")["coverage"]["unwind"]["covered"] == 1


def test_corrupt_cores_do_not_crash_dwlint(tmp_path):
    # A static program without a C library, so that each run is short.
    build_program('gcc -g -static -nostdlib -Wl,-e,main "$S/main.c" "$S/victim.c" -o program', tmp_path)
    data, generator = dump_core("./program", tmp_path).read_bytes(), random.Random(1)
    for _ in range(60):
        corrupted, is_truncated = bytearray(data), generator.random() < 0.3
        if is_truncated:
            del corrupted[generator.randrange(20, min(len(data), 2**generator.randrange(6, 20))):]
        for _ in range(0 if is_truncated else 20):
            corrupted[generator.randrange(20, 4096)] = generator.choice([0, 0xff, generator.randrange(256)])
        (tmp_path / "corrupted").write_bytes(corrupted)
        assert lint(tmp_path / "corrupted").status != 0 or not is_truncated


def test_core_of_an_unsupported_architecture_is_rejected(valid_core, tmp_path):
    with ElfFile(shutil.copy(valid_core, tmp_path)) as core:
        core.header.machine = 8
    result = run_dwlint(core.path)
    assert result.returncode == 2 and "cannot unwind a core dump of this architecture" in result.stderr


@pytest.mark.parametrize("mode, expected, expected_symbols", [
    ("recurse", None, ["recurse"]),
    ("loop", (2, "loop"), ["boom", "create_frame_cycle", "main"]),
    ("smash", (1, "overwritten"), ["boom", "smash_stack"]),
    ("null", None, [None, "call_null", "main"]),
    ("context", None, ["boom", "__start_context"]),
])
def test_unusual_and_corrupted_stacks(crash_program, tmp_path, mode, expected, expected_symbols):
    core = dump_core(f"{crash_program} {mode}", tmp_path)
    thread = get_first_thread(lint(SELECT_FAST_RULES, core))
    assert get_unwind_error(thread) == expected and get_symbols(thread)[:len(expected_symbols)] == expected_symbols
    text = run_dwlint(SELECT_FAST_RULES, core).stdout
    assert len(text.splitlines()) < 40
    assert not any(secret in text + str(thread) for secret in ("password", b"password"[::-1].hex()))


@parametrize_core_writer
def test_unregistered_jit_code(crash_program, tmp_path, by):
    report = lint(SELECT_FAST_RULES, dump_core(f"{crash_program} generate", tmp_path, by))
    thread = get_first_thread(report)
    assert report.status == 1 and [finding["rule"] for finding in report.errors] == ["core-jit-no-unwind"]
    assert get_unwind_error(thread) == (1, "generated-code")
    assert get_symbols(thread)[:4] == ["boom", None, "run_generated_code", "main"]
    assert thread["frames"][1]["findings"] == ["core-jit-no-unwind"] and thread["frames"][2]["guessed"]


@pytest.mark.parametrize("kind", ["--jit-kind=mcjit", "--jit-kind=orc --jit-linker=jitlink"])
def test_code_from_a_real_jit(tmp_path, kind):
    require_tools("clang-19", "lli-19")
    build_program('cat "$S/main.c" "$S/victim.c" > both.c; clang-19 -g -S -emit-llvm both.c', tmp_path)
    report = lint(SELECT_FAST_RULES, dump_core(f"lli-19 {kind} both.ll", tmp_path))
    thread = get_first_thread(report)
    generated = [frame for frame in thread["frames"] if frame["module"].startswith("[jit:")]
    assert [(frame["symbol"], frame["source"]["line"]) for frame in generated] == [
        ("boom", 6), ("victim", 27), ("main", 16)]
    assert get_unwind_error(thread) is None and not report.get_findings("core-jit-no-unwind")
    assert get_module(report, generated[0]["module"])["coverage"]["unwind"] == {"covered": 3, "total": 3}


@pytest.mark.parametrize("elf_type", [1, 2], ids=["object", "executable"])
def test_jit_object_with_runtime_addresses(tmp_path, elf_type):
    build_program("""echo 'void generated(void) { *(volatile int *)0 = 1; }' > generated.c
             gcc -g -nostdlib -static -Wl,-e,generated,-Ttext=0x70000000,--build-id=none generated.c -o code.o
             gcc -g "$S/register.c" -o program""", tmp_path)
    with ElfFile(tmp_path / "code.o") as code:
        code.header.type = elf_type
        table = code.get_section(".symtab")
        for index in range(table.offset, table.offset + table.size, 24):
            if elf_type == 1 and code.data[index + 6] == 1:
                code.data[index + 8:index + 16] = bytes(8)  # in ET_REL, st_value is relative to the section
    if not kernel_writes_cores():
        pytest.skip("gdb hangs on a circular list of JIT entries")
    report = lint(SELECT_FAST_RULES, dump_core("./program", tmp_path))
    thread = get_first_thread(report)
    assert get_unwind_error(thread) is None and get_symbols(thread)[:2] == ["generated", "main"]
    assert [path for path in report.json["cores"][0]["modules"] if "jit:" in path] == ["[jit:1]"]


@pytest.mark.parametrize("flags", ["-O1", "-O1 -static", "-O1 -mbranch-protection=pac-ret"])
def test_aarch64_with_a_signal_handler(tmp_path, flags):
    require_tools("aarch64-linux-gnu-gcc")
    build_program(f'aarch64-linux-gnu-gcc -g {flags} "$S/handler.c" -o program', tmp_path)
    core = dump_aarch64_core("./program", tmp_path)
    report = lint(SELECT_FAST_RULES, "--sysroot", AARCH64_ROOT, core)
    thread = get_first_thread(report)
    assert report.file["arch"] == "aarch64" and get_unwind_error(thread) is None
    assert not any(error["rule"].startswith("core-") for error in report.errors)
    index = get_symbols(thread).index("handler")
    assert get_symbols(thread)[index + 2:index + 4] == ["boom", "main"]


@pytest.mark.parametrize("flags", ["-no-pie", "-static"])
def test_aarch64_frames_match_gdb(tmp_path, flags):
    require_tools("aarch64-linux-gnu-gcc")
    build_program(f'aarch64-linux-gnu-gcc -g -O1 {flags} "$S/main.c" "$S/victim.c" -o program', tmp_path)
    core = dump_aarch64_core("./program", tmp_path)
    report = lint(SELECT_FAST_RULES, "--sysroot", AARCH64_ROOT, core)
    assert get_stacks(report) == get_gdb_stacks("program", core, f"sysroot {AARCH64_ROOT}", program="gdb-multiarch")


def test_aarch64_rebuilt_library_is_detected_by_layout_without_build_ids(tmp_path):
    require_tools("aarch64-linux-gnu-gcc")
    cross_compiler = "gcc() { aarch64-linux-gnu-gcc \"$@\"; }\n"
    build_program(cross_compiler + WITH_LIBRARY.format(source='"$S/victim.c"', flags=""), tmp_path)
    core = dump_aarch64_core("./program", tmp_path)
    report = lint(SELECT_FAST_RULES, "--sysroot", AARCH64_ROOT, core)
    assert get_symbols(get_first_thread(report))[:3] == ["boom", "victim", "main"]
    build_program(cross_compiler + 'gcc -g -shared -fPIC -Wl,-z,now -DREBUILT "$S/victim.c" -o libvictim.so', tmp_path)
    report = lint(SELECT_FAST_RULES, "--sysroot", AARCH64_ROOT, core)
    thread = get_first_thread(report)
    assert get_rules(get_module(report, "libvictim.so")) == [("core-module-mismatch", "error")]
    assert get_unwind_error(thread) == (1, "no-module-file")
    assert get_symbols(thread)[2] == "main" and get_symbols(thread)[-1] == "_start"


def test_at_accepts_runtime_addresses_and_symbols(tmp_path):
    core = dump_core_with_library(tmp_path, '"$T/frames/victim.S"', "-DNO_CFI")
    frame = get_first_thread(lint(SELECT_FAST_RULES, core))["frames"][1]
    for query in (frame["pc"], "victim"):
        report = lint("--select=fde-*", "--at", query, core)
        assert [finding["rule"] for finding in report.findings] == ["fde-missing"]
    assert frame["address"] in run_dwlint(SELECT_FAST_RULES, "--at", frame["pc"], core).stdout
