"""Personality and type-table pointers, and the excuses for exception tables that are not parsed."""

import re
import subprocess

import pytest
from harness import TESTDATA, lint, require_tools, run_shell

SOURCE = """
    struct Error {};
    __attribute__((noinline)) void boom() { throw %s(); }
    extern "C" __attribute__((noinline)) int victim() { try { boom(); } catch (%s &) { return 0; } return 1; }
    int main() { return victim(); }
"""
RULES = {"lsda-invalid", "frame-malformed"}
TYPE_ENCODING = r"(\.LLSDA\d+:\n\t.byte\t0xff\n\t.byte\t)"


def compile_to_assembly(directory, flags, caught_type="Error"):
    require_tools("x86_64-linux-gnu-g++")
    (directory / "a.cc").write_text(SOURCE % (caught_type, caught_type))
    return run_shell(f"x86_64-linux-gnu-g++ -g -O1 {flags} -S a.cc -o -", directory)


def link_and_lint(directory, assembly, flags):
    (directory / "a.s").write_text(assembly)
    run_shell(f"x86_64-linux-gnu-g++ {flags} a.s -o out", directory)
    return lint(directory / "out")


def get_excuse_reasons(report, rule):
    return " ".join(excuse["reason"] for excuse in report.file["excused"] if excuse["rule"] == rule)


@pytest.mark.parametrize("compile_flags, link_flags, caught_type, encoding, expected_message", [
    ("-fno-pie", "-no-pie", "Error", "0x83", "type_info itself"),
    ("-fno-pie", "-no-pie", "int", "0x83", "type_info itself"),
    ("-fno-pie", "-static", "Error", "0x83", "type_info itself"),
    ("-fno-pie", "-c", "Error", "0x83", "type_info itself"),
    ("-fpie", "-pie", "Error", "0x1b", "lacks DW_EH_PE_indirect"),
    ("-fpie", "-pie", "int", "0x1b", "lacks DW_EH_PE_indirect"),
    ("-fpie", "-c", "Error", "0x1b", "lacks DW_EH_PE_indirect"),
])
def test_type_table_with_wrong_indirection(compile_flags, link_flags, caught_type, encoding, expected_message,
                                           tmp_path):
    good = compile_to_assembly(tmp_path, compile_flags, caught_type)
    report = link_and_lint(tmp_path, good, link_flags)
    assert not report.rules & RULES and not get_excuse_reasons(report, "lsda-invalid")
    bad = re.sub(TYPE_ENCODING + r"\w+", rf"\g<1>{encoding}", good)
    (finding,) = link_and_lint(tmp_path, bad, link_flags).get_findings("lsda-invalid")
    assert finding["symbol"] == "victim" and expected_message in finding["message"]


@pytest.mark.parametrize("compile_flags, link_flags, pointer, expected_message", [
    ("-fno-pie", "-no-pie", "0x83,__gxx_personality_v0", "points directly to code"),
    ("-fno-pie", "-no-pie", "0x3,_ZTS5Error", "does not point to code"),
    ("-fpie", "-pie", "0x1b,DW.ref.__gxx_personality_v0", "lacks DW_EH_PE_indirect"),
    ("-fpie", "-c", "0x1b,DW.ref.__gxx_personality_v0", "lacks DW_EH_PE_indirect"),
    ("-fpie", "-pie", "0x9b,DW.ref._ZTI5Error", "does not point to a function pointer"),
])
def test_personality_pointer_that_is_not_a_function(compile_flags, link_flags, pointer, expected_message, tmp_path):
    bad = re.sub(r"\.cfi_personality .*", f".cfi_personality {pointer}", compile_to_assembly(tmp_path, compile_flags))
    (finding,) = link_and_lint(tmp_path, bad, link_flags).get_findings("frame-malformed")
    assert finding["symbol"] == "victim" and expected_message in finding["message"]
    if link_flags != "-c":
        assert subprocess.run(["sh", "-c", "ulimit -c 0; ./out"], cwd=tmp_path, capture_output=True).returncode != 0


PLAIN_DATA = ".data\n.globl plain\n.type plain, @object\nplain: .quad 3, 4\n"


@pytest.mark.parametrize("link_flags", ["-pie", "-shared"])
@pytest.mark.parametrize("slot, value, rule", [
    ("__gxx_personality_v0", "_ZTI5Error", "frame-malformed"),
    ("__gxx_personality_v0", "_ZTIi", "frame-malformed"),
    ("__gxx_personality_v0", "0", "frame-malformed"),
    ("__gxx_personality_v0", ".LEHB0", "frame-malformed"),
    ("_ZTI5Error", "plain", "lsda-invalid"),
    ("_ZTI5Error", "puts", "lsda-invalid"),
])
def test_indirect_slot_with_an_invalid_target(slot, value, rule, link_flags, tmp_path):
    good = compile_to_assembly(tmp_path, "-fPIC") + PLAIN_DATA
    assert not link_and_lint(tmp_path, good, link_flags).rules & RULES
    bad = re.sub(rf"(DW.ref.{slot}:\n\t.quad\t)\S+", rf"\g<1>{value}", good)
    assert link_and_lint(tmp_path, bad, link_flags).get_symbols(rule) == ["victim"]


def test_lsda_of_an_unknown_personality_is_excused(tmp_path):
    sources = f"'{TESTDATA}/frames/main.c' '{TESTDATA}/frames/catcher.S'"
    run_shell(f"gcc -g -DPAD=0x1000 -DPERSONALITY=main {sources} -o out", tmp_path)
    report = lint(tmp_path / "out")
    assert not report.rules & RULES and "personality routine" in get_excuse_reasons(report, "lsda-invalid")


def test_a_table_without_a_personality_is_an_error_only_in_gcc_except_table(tmp_path):
    bad = re.sub(r"\.cfi_personality .*", "", compile_to_assembly(tmp_path, "-fpie"))
    assert "victim" in link_and_lint(tmp_path, bad, "-pie").get_symbols("lsda-invalid")
    report = link_and_lint(tmp_path, bad.replace(".gcc_except_table", ".runtime_data"), "-pie")
    assert "lsda-invalid" not in report.rules and "no personality" in get_excuse_reasons(report, "lsda-invalid")
