"""Names for generated code, from perf maps and jitdump files."""

import os
import struct
from contextlib import contextmanager
from pathlib import Path

import pytest
from cores import build_program, dump_core
from harness import lint, require_tools, run_dwlint
from processes import FAST, get_frame_names, start_process

CODE = 0x70000000  # the call in generated_code.c is at offsets 4 and 5


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    directory = tmp_path_factory.mktemp("jit")
    build_program("gcc -g $S/generated_code.c -o app", directory)
    return dump_core("./app crash", directory)


def get_generated_name(*arguments):
    frames = lint(*FAST, *arguments).json["cores"][0]["threads"][0]["frames"]
    return next(frame["function"] for frame in frames if int(frame["pc"], 16) == CODE + 6)


def pack_record(record_id, body, order="<"):
    return struct.pack(f"{order}IIQ", record_id, 16 + len(body), 0) + body


def pack_load(name, address, code_index, order="<"):
    return pack_record(0, struct.pack(f"{order}IIQQQQ", 1, 1, address, address, 8, code_index) + name + bytes(9), order)


def pack_jitdump(*records, order="<"):
    return struct.pack(f"{order}6IQQ", 0x4A695444, 1, 40, 62, 0, 1, 0, 0) + b"".join(records)


MOVE = pack_record(1, struct.pack("<IIQQQQQ", 1, 1, CODE, 0x1000, CODE, 8, 7))


@pytest.mark.parametrize("contents, expected", [
    (b"70000000 8 JS:*f /a b.js:1:2\n", "JS:*f /a b.js:1:2"),
    (b"0x0000000070000000 0x0000000000000008 void A.f(int)\r\n", "void A.f(int)"),
    (b"70000000 8 old\n70000004 2 new", "new"),
    (b"70000004 2 old\n70000000 100 new\n", "new"),
    (b"70000000 8 outer\n70000001 4 before\n70000006 1 after\n70000005 0 empty\n", "outer"),
    (b"10 1 RegExp:a\nb\n70000000 8 f\n7000", "f"),
    (b"70000000 5 short\n", None),
    (b"", None),
    (pack_jitdump(pack_record(2, bytes(16)), pack_load(b"f", CODE, 1)), "f"),
    (pack_jitdump(pack_load(b"f", CODE, 1, ">"), order=">"), "f"),
    (pack_jitdump(pack_load(b"moved", 0x1000, 7), pack_load(b"old", CODE, 8), MOVE), "moved"),
    (pack_jitdump(pack_load(b"f", CODE, 1), pack_load(b"incomplete", CODE, 2)[:-1]), "f"),
], ids=lambda value: None if not isinstance(value, bytes) else "map")
def test_name_from_map(core, tmp_path, contents, expected):
    (tmp_path / "map").write_bytes(contents)
    assert get_generated_name("--jit-map", tmp_path / "map", core) == expected


@pytest.mark.parametrize("contents, message", [
    (None, "No such file"),
    (b"\x7fELF", "neither a jitdump file nor a perf map"),
    (pack_jitdump()[:20], "malformed jitdump header"),
    (pack_jitdump(pack_record(0, bytes(8))), "record at offset 0x28: total_size 24"),
], ids=["missing", "other-format", "header", "record"])
def test_unusable_map_is_an_error(core, tmp_path, contents, message):
    if contents:
        (tmp_path / "map").write_bytes(contents)
    result = run_dwlint("--jit-map", tmp_path / "map", core)
    assert result.returncode == 2 and message in result.stderr


def get_core_pid(core):
    return lint(*FAST, core).json["cores"][0]["threads"][0]["tid"]


def test_map_of_the_process_excludes_those_of_others(core, tmp_path):
    own, other = tmp_path / f"perf-{get_core_pid(core)}.map", tmp_path / "perf-1.map"
    own.write_text("70000000 8 own\n")
    other.write_text("70000000 8 other\n")
    assert get_generated_name("--jit-map", own, "--jit-map", other, core) == "own"
    assert get_generated_name("--jit-map", other, core) == "other"


@contextmanager
def reserve_default_map(pid):
    path = Path(f"/tmp/perf-{pid}.map")
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def test_default_map_needs_a_trusted_owner(core, tmp_path):
    (tmp_path / "map").write_text("70000000 8 linked\n")
    with reserve_default_map(get_core_pid(core)) as path:
        path.symlink_to(tmp_path / "map")
        assert get_generated_name(core) is None
        path.unlink()
        path.write_text("70000000 8 f\n")
        assert get_generated_name(core) == "f"
        if os.geteuid() == 0:
            os.chown(path, 65534, -1)
            assert get_generated_name(core) is None


def test_default_map_of_a_running_process(core):
    with start_process("./app", cwd=core.parent) as process, reserve_default_map(process.pid) as path:
        path.write_text("70000000 8 f\n")
        assert get_generated_name("--pid", process.pid) == "f"


@pytest.mark.parametrize("option", ["--perf-basic-prof", "--perf-prof"])
def test_node(tmp_path, option):
    require_tools("node")
    script = """function blockForever() {
                    padJitdump();
                    require('fs').writeSync(1, 'ready\\n');
                    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
                }
                function padJitdump() {  // V8 buffers the last 2 MiB of that file
                    for (let i = 0; i < 3000; i++) eval(`(function ${'f'.repeat(1000)}${i}() {})()`);
                }
                blockForever();"""
    with (start_process("node", option, "--interpreted-frames-native-stack", "-e", script, cwd=tmp_path) as process,
          reserve_default_map(process.pid)):
        names = get_frame_names(lint(*FAST, "--pid", process.pid).json["cores"][0]["threads"][0])
        assert any("blockForever" in str(name) for name in names), names
        assert "node::Start(int, char**)" in names
