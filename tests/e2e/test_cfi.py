"""Checks CFI against code, on both variants of the assembly files under testdata/code."""

import re

import pytest
from harness import TESTDATA, lint, require_tools, run_shell
from machine_code import APX, CFI_RULES

COMPILERS = {"x86_64": "gcc", "aarch64": "aarch64-linux-gnu-gcc"}
FORMS = {
    "shared": "-g -shared -nostdlib",
    "object": "-g -c",
}


def build_variant(directory, arch, bad, flags):
    require_tools(COMPILERS[arch])
    run_shell(f"{COMPILERS[arch]} -DBAD={bad} {flags} '{TESTDATA}/code/{arch}.S' -o out", directory)
    return directory / "out"


def get_marked_faults(path):
    markers = re.findall(r"^([0-9a-f]+) . fault\.(\w+)\.(\S+)", run_shell(f"nm '{path}'", "."), re.M)
    return sorted((name, "cfi-" + rule.replace("_", "-"), int(address, 16)) for address, rule, name in markers)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("arch", COMPILERS)
def test_each_fault_is_found_at_its_first_instruction(tmp_path, arch, form):
    out = build_variant(tmp_path, arch, 1, FORMS[form])
    found = [(f["symbol"], f["rule"], int(f["address"], 16)) for f in lint(CFI_RULES, out).findings]
    assert sorted(found) == get_marked_faults(out)


@pytest.mark.parametrize("stripped", [False, True], ids=["unstripped", "stripped"])
@pytest.mark.parametrize("arch", COMPILERS)
def test_correct_cfi_is_verified(tmp_path, arch, stripped):
    out = build_variant(tmp_path, arch, 0, FORMS["shared"] + " -s" * stripped)
    source = (TESTDATA / f"code/{arch}.S").read_text()
    report = lint(CFI_RULES, out)
    assert report.findings == []
    total = source.count("\nEND(")
    verified = total - source.count("END(unverified_")
    assert report.file["coverage"]["cfi_verified"] == {"covered": verified, "total": total}


def test_messages_give_actual_and_declared_values(tmp_path):
    report = lint(CFI_RULES, build_variant(tmp_path, "x86_64", 1, FORMS["shared"]))
    messages = {f["symbol"]: f["message"] for f in report.findings}
    assert messages["two_epilogues"] == "at the call to callee the CFA is rsp+32, but the CFI says rsp+8"
    assert messages["red_zone"] == "at this instruction the caller's rbx is at CFA-32, but the CFI says it is at CFA-24"


def assemble_function(directory, body, flags="-g"):
    (directory / "f.s").write_text(
        f".globl f\n.type f,@function\nf: .cfi_startproc\n{body}\n.cfi_endproc\n.size f,.-f\n")
    run_shell(f"gcc {flags} -shared -nostdlib f.s -o out", directory)
    return directory / "out"


@pytest.mark.parametrize("name, rules", [("__morestack", set()), ("__morestack_other", {"cfi-wrong-at-call"})])
def test_only_the_split_stack_helper_may_omit_its_caller(tmp_path, name, rules):
    body = ".cfi_def_cfa_offset 16; push %rax; .cfi_def_cfa_offset 24; call *%rax; pop %rax; ret"
    assemble_function(tmp_path, body)
    run_shell(f"objcopy --redefine-sym f={name} out", tmp_path)
    assert lint(CFI_RULES, tmp_path / "out").rules == rules


def test_the_last_of_100000_rows_is_checked(tmp_path):
    rows = ".rept 50000; push %rax; .cfi_adjust_cfa_offset 8; jz 1f; 1: pop %rax; .cfi_adjust_cfa_offset -8; .endr"
    report = lint(CFI_RULES, assemble_function(tmp_path, f"{rows}; push %rax; call *%rax; ud2"))
    assert [f["rule"] for f in report.findings] == ["cfi-wrong-at-call"]


def test_function_over_the_instruction_limit_is_rejected(tmp_path):
    report = lint(assemble_function(tmp_path, ".fill 4200000, 1, 0x98; ret"))
    assert report.status == 2 and "instructions" in report.file["error"]


def test_unsupported_architecture_lists_the_rules_as_skipped(tmp_path):
    require_tools("clang-22")
    run_shell("echo 'int f(int (*g)(void)) { return g() + 1; }' |"
              "clang-22 --target=mips64el-linux-gnuabi64 -g -xc -c - -o out", tmp_path)
    report = lint(tmp_path / "out")
    assert "cfi-wrong-at-call" in report.skipped and "fde-missing" not in report.skipped
    assert report.file["coverage"]["cfi_verified"]["covered"] == 0


@pytest.mark.parametrize("arch", ["amd64", "arm64"])
def test_go_has_no_errors(tmp_path, arch):
    """Go saves no registers for its caller, and passes the link register to morestack in x3."""
    require_tools("go")
    (tmp_path / "main.go").write_text("package main\n\nfunc main() { println(1) }\n")
    run_shell(f"GOCACHE=$PWD/cache GOFLAGS= GOPROXY=off GOARCH={arch} go build -o out main.go", tmp_path)
    report = lint(CFI_RULES, tmp_path / "out")
    verified = report.file["coverage"]["cfi_verified"]
    assert report.errors == []
    assert verified["covered"] > 0.95 * verified["total"]


@pytest.mark.parametrize("flags, expected", [("", []), ("-DWRONG", [("cfi-wrong-save", "pairs")])])
def test_apx(tmp_path, flags, expected):
    require_tools("clang++-22")
    run_shell(f"clang++-22 -g -O2 {APX} {flags} '{TESTDATA}/code/frames.cc' '{TESTDATA}/code/apx.S' -o out",
              tmp_path)
    report = lint(CFI_RULES, tmp_path / "out")
    assert [(f["rule"], f["symbol"]) for f in report.findings] == expected
    assert lint("--select=cfi-undecided", tmp_path / "out").findings == []


@pytest.mark.parametrize("reload, rules", [("pop %rbx", ["cfi-wrong-save"]), ("pop %rax", [])])
def test_spill_needs_a_rule_only_if_the_register_is_restored(tmp_path, reload, rules):
    (tmp_path / "f.s").write_text(f""".type f,@function; f: .cfi_startproc
        push %rbx; .cfi_adjust_cfa_offset 8; xor %ebx, %ebx; call *%rdi
        {reload}; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc; .size f,.-f\n""")
    run_shell("gcc -shared -nostdlib f.s -o out", tmp_path)
    assert [f["rule"] for f in lint(CFI_RULES, tmp_path / "out").findings] == rules
