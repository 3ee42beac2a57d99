"""--show-code lists the instructions and rows of a finding, and --compare names lost variables."""

import re
from pathlib import Path

import pytest

from harness import DWLINT, ROOT, lint, require_tools, run_dwlint, run_shell

WRONG_CFA = """
.globl f; .type f,@function
f: .cfi_startproc
    push %rbx
    .cfi_def_cfa_offset 16; .cfi_offset rbx, {slot}
    sub $16, %rsp
    .cfi_def_cfa_offset {offset}
    call "{callee}"@PLT
    add $16, %rsp
    .cfi_def_cfa_offset 16
    pop %rbx
    .cfi_def_cfa_offset 8; .cfi_restore rbx
    ret
.cfi_endproc; .size f,.-f
"""


def build(directory, source, compiler="gcc", name="a.s"):
    require_tools(compiler.split()[0])
    (directory / name).write_text(source)
    run_shell(f"{compiler} -g -shared -nostdlib -Wl,--build-id,-z,noexecstack {name} -o a.so", directory)
    return directory / "a.so"


def get_marked(evidence):
    """Return the line of the finding, and the text that the next line underlines."""
    [index] = [i for i, line in enumerate(evidence) if "^" in line]
    return evidence[index - 1], evidence[index - 1][evidence[index].index("^"):len(evidence[index])]


@pytest.mark.parametrize("slot, offset, rule, declared, derived", [
    (-16, 24, "cfi-wrong-at-call", "CFA=rsp+24", "CFA=rsp+32"),
    (-24, 32, "cfi-wrong-save", "rbx=[CFA-24]", "rbx=[CFA-16]"),
])
def test_first_difference_is_marked(tmp_path, slot, offset, rule, declared, derived):
    library = build(tmp_path, WRONG_CFA.format(slot=slot, offset=offset, callee="g"))
    [finding] = lint("--show-code", library).get_findings(rule)
    line, marked = get_marked(finding["evidence"])
    assert line.startswith(f"> {finding['address']}") and marked == declared and line.endswith(derived)
    assert finding["evidence"][0].startswith("producer: GNU AS ")
    assert any("push rbx" in line for line in finding["evidence"])
    assert "".join(f"    | {line}\n" for line in finding["evidence"]) in run_dwlint("--show-code", library).stdout
    assert "evidence" not in lint(library).get_findings(rule)[0]


def test_function_without_fde_has_derived_rows(tmp_path):
    source = re.sub(r"\.cfi_[^;\n]*", "", WRONG_CFA).format(callee="g")
    [finding] = lint("--show-code", build(tmp_path, source)).get_findings("fde-missing")
    assert re.search(r"call \S+ <g> +\(no row\) +CFA=rsp\+32", "\n".join(finding["evidence"]))


def test_names_stay_text(tmp_path):
    library = build(tmp_path, WRONG_CFA.format(slot=-16, offset=24, callee="gXXgXX"))
    library.write_bytes(library.read_bytes().replace(b"gXXgXX", b"\n::e\x1b["))
    output = run_dwlint("--show-code", library).stdout
    assert "<\\x0a::e\\x1b[>" in output and "\x1b" not in output and "\n::" not in output


AARCH64 = """
.globl f; .type f,%function
f: .cfi_startproc
    stp x29, x30, [sp, -32]!
    .cfi_def_cfa_offset 16; .cfi_offset x29, -32; .cfi_offset x30, -24
    bl g
    ldp x29, x30, [sp], 32
    ret
.cfi_endproc; .size f,.-f
"""


@pytest.mark.parametrize("options, expected", [([], "stp x29, x30, [sp, #-32]!"),
                                               (["--libllvm=/nonexistent"], ".byte fd 7b be a9")])
def test_other_architectures_use_llvm_or_bytes(tmp_path, options, expected):
    library = build(tmp_path, AARCH64, "aarch64-linux-gnu-gcc")
    [finding] = lint("--show-code", *options, library).get_findings("cfi-wrong-at-call")
    assert any(expected in line for line in finding["evidence"])
    assert get_marked(finding["evidence"])[1] == "CFA=sp+16"


def test_branch_to_unnamed_code_has_its_address(tmp_path):
    source = AARCH64.replace("bl g", "bl 1f") + "1: .cfi_startproc; ret; .cfi_endproc\n"
    library = build(tmp_path, source, "aarch64-linux-gnu-gcc -s")
    [finding] = lint("--show-code", library).get_findings("cfi-wrong-at-call")
    assert f"<{int(finding['address'], 16) + 12:#x}>" in get_marked(finding["evidence"])[0]


def test_memory_does_not_grow_with_the_analyses(tmp_path):
    """An analysis of each function would take more than 100 MiB."""
    require_tools("time")
    build(tmp_path, "".join(f".type f{i},@function\nf{i}: push %rbx; call *%rax; pop %rbx; ret; .size f{i},.-f{i}\n"
                            for i in range(5000)))
    peaks = []
    for option in "", "--show-code":
        command = f"'{DWLINT}' --all --libllvm=/nonexistent {option} a.so"
        output = run_shell(f"env time -f %M -o peak {command} || test $? = 1", tmp_path)
        peaks.append(int((tmp_path / "peak").read_text().split()[-1]))
    assert len(re.findall(r"call rax +\(no row\) +CFA=rsp\+16", output)) == 5000
    if b"__asan_init" not in Path(DWLINT).read_bytes():  # its quarantine retains freed memory
        assert peaks[1] - peaks[0] < 50 * 1024


def test_variable_has_its_location_list(tmp_path):
    (tmp_path / "a.c").write_text("int g(void);\nint f(int count) { return g() + g() + count; }")
    run_shell("gcc -g -O2 -dA -fPIC -S a.c && sed -i 's/0x5[36]\\(.*DW_OP_reg[36]\\)/0x54\\1/' a.s", tmp_path)
    [finding] = lint("--show-code", build(tmp_path, (tmp_path / "a.s").read_text(), "gcc -g0")).get_findings(
        "location-clobbered")
    evidence = "\n".join(finding["evidence"])
    assert re.search(r"DW_AT_location, with \d entries:\n. \S+  in rdi\n. \S+  in rsi\n", evidence)


def test_line_finding_has_the_rows(tmp_path):
    (tmp_path / "a.c").write_text("void g(void);\nint f(void) {\n    g();\n    return 1;\n}")
    run_shell("clang-22 -g -O1 -fPIC -S a.c && sed -i 's/\\(\\.loc.[01]\\) 3 /\\1 0 /' a.s", tmp_path)
    library = build(tmp_path, (tmp_path / "a.s").read_text(), "clang-22")
    [finding] = lint("--show-code", library).get_findings("call-no-line")
    assert re.search(r"  \S+  a.c:2\n> \S+  a.c:0.*\n  \S+  a.c:4", "\n".join(finding["evidence"]))


VARIABLES = """
int g(int);
int f(int first, int second) {
    int retained = g(first), lost = g(second);
    for (int i = 0; i < 100; i++)
        retained += g(lost + i);
    return g(retained) + lost + second;
}
"""


def compare_builds(directory, old_compiler, new_compiler):
    require_tools(old_compiler.split()[0], new_compiler.split()[0])
    (directory / "a.c").write_text(VARIABLES)
    run_shell(f"{old_compiler} -g -O2 -shared -fPIC a.c -o old.so && {new_compiler} -O2 -shared -fPIC a.c -o new.so",
              directory)
    return lint("--compare", directory / "old.so", directory / "new.so")


def test_comparison_names_the_lost_variable(tmp_path):
    (tmp_path / "a.c").write_text(VARIABLES)
    run_shell("""
        clang-22 -g -O2 -fPIC -S -emit-llvm a.c -o old.ll
        variable=$(sed -n 's/^\\(![0-9]*\\) = !DILocalVariable(name: "lost".*/\\1/p' old.ll)
        grep -v "#dbg_value(.*, $variable," old.ll >new.ll
        for name in old new; do clang-22 -O2 -shared -fPIC $name.ll -o $name.so; done
    """, tmp_path)
    [loss] = lint("--compare=old.so", "new.so", cwd=tmp_path).json["comparison"]["losses"]["variables"]
    [variable] = loss["variables"]
    assert variable["name"] == "lost" and variable["before"]["covered"] > 0 == variable["after"]["covered"]
    assert "%  f: lost\n" in run_dwlint("--compare=old.so", "new.so", cwd=tmp_path).stdout
    assert ", in `lost` |" in run_dwlint("--compare=old.so", "--format=markdown", "new.so", cwd=tmp_path).stdout


def test_flags_are_blamed_only_with_the_same_compiler(tmp_path):
    same = compare_builds(tmp_path, "gcc -std=c11", "gcc -std=c23 -g1").get_findings("coverage-dropped")
    assert same and all("was it built with -g1" in finding["message"] for finding in same)
    other = compare_builds(tmp_path, "gcc", "/usr/bin/gcc-12 -g1").get_findings("coverage-dropped")
    assert other and all(re.search(r"the compiler changed from GCC 16\S+ to GCC 12", finding["message"])
                         and "built" not in finding["message"] for finding in other)


def test_bisection_recipe_of_the_manual(tmp_path):
    """A pass that the recipe names loses the variable, and the passes before it do not."""
    require_tools("clang-22")
    [script] = re.findall(r"```sh\n(build\(\).*?)```", (ROOT / "docs/gate.md").read_text(), re.S)
    (tmp_path / "example.c").write_text(
        "int g(int);\nint f(int *p) {\n    int lost = *p;\n    return g(1) + g(2);\n}\n")
    output = run_shell(f"dwlint() {{ '{DWLINT}' \"$@\"; }}\nclang() {{ clang-22 \"$@\"; }}\n{script}", tmp_path)
    limit = int(re.fullmatch(r"BISECT: running pass \((\d+)\) \S+ on .*\n", output)[1])
    for pass_count, has_location in (limit - 1, True), (limit, False):
        run_shell(f"clang-22 -g -O2 -mllvm -opt-bisect-limit={pass_count} -c example.c", tmp_path)
        assert ("DW_AT_location" in run_shell("llvm-dwarfdump-22 --name=lost example.o", tmp_path)) == has_location
