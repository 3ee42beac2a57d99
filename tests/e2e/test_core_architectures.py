"""Core files of each architecture, word size and byte order."""

import struct

import pytest
from cores import SOURCES, build_program, dump_core
from harness import lint, require_tools, run_shell

# (compiler triplet, qemu's architecture name)
HOSTED = {
    "i386": ("i686-linux-gnu", "i386"),
    "arm": ("arm-linux-gnueabihf", "arm"),
    "riscv64": ("riscv64-linux-gnu", "riscv64"),
    "ppc64le": ("powerpc64le-linux-gnu", "ppc64le"),
    "s390x": ("s390x-linux-gnu", "s390x"),
}

FREESTANDING = {
    "ppc64": "powerpc64le-linux-gnu-gcc -mbig-endian -mabi=elfv2",
    "ppc64 elfv1": "powerpc64le-linux-gnu-gcc -mbig-endian -mabi=elfv1",
    "armeb": "arm-linux-gnueabihf-gcc -mbig-endian",
    "aarch64_be": "aarch64-linux-gnu-gcc -mbig-endian",
}


def crash_in_qemu(architecture, directory, options=""):
    require_tools(f"qemu-{architecture}")
    # coredump_filter keeps qemu's own core small, and the small stack keeps the guest's core small.
    run_shell(f"""ulimit -c unlimited; echo 0 > /proc/self/coredump_filter
           qemu-{architecture} -s 262144 {options} ./app 2>/dev/null || true""", directory)
    return next(directory.glob("qemu_*.core"))


def get_core_writer_source(architecture):
    """Return the source file to link in if qemu writes no core for `architecture`."""
    return "$S/core_writer.c" if architecture == "riscv64" else ""


def crash_and_lint(architecture, arguments, directory):
    triplet, qemu = HOSTED[architecture]
    require_tools(f"{triplet}-gcc")
    build_program(f"{triplet}-gcc -g -O1 {arguments} {get_core_writer_source(architecture)} -o app", directory)
    root = f"/usr/{triplet}"
    return lint("--select=core-*", "--sysroot", root, crash_in_qemu(qemu, directory, f"-L {root}"), cwd=directory)


def get_first_thread(report):
    return report.json["cores"][0]["threads"][0]


def get_frame_symbols(report):
    return [frame["symbol"] for frame in get_first_thread(report)["frames"]]


@pytest.mark.parametrize("architecture", HOSTED)
def test_a_stack_through_the_c_library_is_complete(architecture, tmp_path):
    report = crash_and_lint(architecture, "$S/main.c $S/victim.c", tmp_path)
    assert report.json["cores"][0]["signal"] == "SIGSEGV"
    assert get_frame_symbols(report)[:3] == ["boom", "victim", "main"]
    assert get_first_thread(report)["frames"][1]["source"]["line"] == 9
    assert get_first_thread(report)["complete"]


@pytest.mark.parametrize("flags", ["SA_ONSTACK", "SA_ONSTACK|SA_SIGINFO"])
@pytest.mark.parametrize("architecture", HOSTED)
def test_a_signal_frame_leads_to_the_interrupted_code(architecture, flags, tmp_path):
    source = (SOURCES / "handler.c").read_text().replace("SA_ONSTACK", flags)
    (tmp_path / "handler.c").write_text(source)
    report = crash_and_lint(architecture, "handler.c", tmp_path)
    frames = get_first_thread(report)["frames"]
    index = get_frame_symbols(report).index("handler")
    assert frames[index + 1]["signal_frame"] and frames[index + 2]["found_by"] == "signal-context"
    assert get_frame_symbols(report)[index + 2:index + 4] == ["boom", "main"]
    # For ARM and RISC-V, the C library is built without unwind tables for abort().
    broken = get_first_thread(report)["broken"]
    assert not broken or (get_frame_symbols(report)[broken["frame"]], broken["cause"]) == ("abort", "no-fde")
    assert get_first_thread(report)["lost"] is None


@pytest.mark.parametrize("architecture", FREESTANDING)
def test_other_byte_orders_and_word_sizes(architecture, tmp_path):
    require_tools(FREESTANDING[architecture].split()[0])
    build_program(f"{FREESTANDING[architecture]} -g -O1 -static -nostdlib $S/bare.c -o app", tmp_path)
    report = lint(crash_in_qemu(architecture.split()[0], tmp_path), cwd=tmp_path)
    assert get_frame_symbols(report)[:3] == ["boom", "outer", "_start"]


def test_i386_core_with_nt_file_note(tmp_path):
    require_tools("i686-linux-gnu-gcc")
    build_program("i686-linux-gnu-gcc -g -O1 -static $S/main.c $S/victim.c -o app", tmp_path)
    if run_shell("ulimit -c 0; ./app 2>/dev/null || echo $?", tmp_path).strip() != "139":
        pytest.skip("this kernel runs no i386 programs")
    report = lint(dump_core("./app", tmp_path))
    assert report.json["cores"][0]["fault_address"] == "0x18"
    assert get_frame_symbols(report)[:3] == ["boom", "victim", "main"] and get_first_thread(report)["complete"]
    assert "core-module-unverified" not in report.rules


def test_x32(tmp_path):
    """Neither qemu nor a usual kernel runs x32, so this writes the core: 32-bit notes, 64-bit registers."""
    build_program("gcc -mx32 -g -O1 -static -nostdlib $S/bare.c -o app", tmp_path)
    disassembly = run_shell("objdump -d --no-show-raw-insn app", tmp_path).splitlines()
    boom, start = (int(next(line for line in disassembly if line.endswith(f"<{name}>:")).split()[0], 16)
                   for name in ("boom", "_start"))
    return_address = next(int(after.split(":")[0], 16) for line, after in zip(disassembly, disassembly[1:])
                          if "call" in line and "<boom>" in line)

    def pack_note(kind, content):
        return struct.pack("<3I8s", 5, len(content), kind, b"CORE") + content

    registers = [0] * 27
    registers[16], registers[19] = boom, 0xffff0000
    notes = (pack_note(1, struct.pack("<12xH10xI44x27Q8x", 11, 77, *registers))
             + pack_note(3, struct.pack("44x80s", b"./app"))
             + pack_note(6, struct.pack("<6I", 9, start, 3, 0x400034, 0, 0)))
    stack = struct.pack("<Q56x", return_address)
    headers = struct.pack("<16sHH5I6H", b"\x7fELF\1\1\1", 4, 62, 1, 0, 52, 0, 0, 52, 32, 2, 0, 0, 0)
    headers += struct.pack("<8I", 4, 116, 0, 0, len(notes), 0, 0, 4)
    headers += struct.pack("<8I", 1, 116 + len(notes), 0xffff0000, 0, len(stack), len(stack), 6, 1)
    (tmp_path / "core").write_bytes(headers + notes + stack)
    report = lint("core", cwd=tmp_path)
    assert report.json["files"][0]["arch"] == "x32" and get_first_thread(report)["tid"] == 77
    assert get_frame_symbols(report)[:2] == ["boom", "outer"]
