"""--fix-diff prints a patch that corrects an assembly source, or else says why there is none."""

import os
import subprocess

import pytest
from harness import DWLINT, lint, require_tools, run_dwlint, run_shell
from test_cfi_fixes import ASSEMBLERS, FUNCTIONS, RULES, generate_faulty_sources

HEADER = '.section .note.GNU-stack, "", %progbits\n.text\n.globl f\n.type f, %function\n'
FRAME = "push %rbx\nmov %rdi, %rbx\ncall *%rsi\npop %rbx\nret"
X86_ASSEMBLERS = pytest.mark.parametrize("assembler", ["gcc", "clang-22"])


def make_source(body=FRAME, definitions=""):
    return f"{definitions}\n{HEADER}f:\n{body}\n.size f, . - f\n"


def assemble(directory, assembler="gcc", name="f.S", options=()):
    require_tools(assembler.split()[0], "patch")
    subprocess.run([*assembler.split(), "-g", *options, "-c", name, "-o", "f.o"], cwd=directory, check=True)


def write_and_assemble(directory, source, assembler="gcc", name="f.S"):
    (directory / name).write_bytes(source.encode())
    assemble(directory, assembler, name)


def run_fix_diff(directory, *args):
    """The output is bytes, since text mode would translate CR LF."""
    result = subprocess.run([DWLINT, RULES, "--fix-diff", *args], cwd=directory, capture_output=True, timeout=120)
    assert result.returncode in (0, 1), result.stderr
    return result


def apply_patch(directory, patch):
    result = subprocess.run(["patch", "-p0", "--force", "--fuzz=0"], input=patch, cwd=directory, capture_output=True)
    assert result.returncode == 0 and b"Hunk" not in result.stdout, result.stdout + result.stderr + patch


def assert_patch_corrects(directory, source, assembler="gcc", name="f.S"):
    """Apply the patch, assemble and lint again. Return the patched source."""
    write_and_assemble(directory, source, assembler, name)
    dump_code = "readelf -x .text f.o"
    code = run_shell(dump_code, directory)
    result = run_fix_diff(directory, "f.o")
    assert result.stdout and b"no patch" not in result.stderr, result.stderr
    assert (directory / name).read_bytes() == source.encode()
    apply_patch(directory, result.stdout)
    patched = (directory / name).read_bytes().decode()
    assemble(directory, assembler, name)
    report = lint(RULES, directory / "f.o")
    verified = report.file["coverage"]["cfi_verified"]
    assert report.findings == [] and verified["covered"] == verified["total"] > 0, patched
    assert run_shell(dump_code, directory) == code
    return patched


def assert_no_patch(directory, reason, *inputs):
    result = run_fix_diff(directory, *(inputs or ["f.o"]))
    assert result.stdout == b""
    assert reason in result.stderr.decode() and b"--fix repairs" in result.stderr


@pytest.mark.parametrize("architecture, name", FUNCTIONS)
def test_patch_corrects_each_architecture(tmp_path, architecture, name):
    without_fde, without_rows, *_ = generate_faulty_sources(FUNCTIONS[architecture, name])
    for lines in [without_rows] if architecture == "arm" else [without_fde, without_rows]:
        assert_patch_corrects(tmp_path, "\n".join(lines) + "\n", ASSEMBLERS[architecture][0])


PATCHABLE_SOURCES = {
    "byte-encoded instruction after a return": make_source(
        "sub $24, %rsp\ntest %edi, %edi\njnz 1f\nadd $24, %rsp\nret\n1:\n.byte 0x0f, 0x01, 0xf9\ncall *%rsi\n"
        "add $24, %rsp\nret"),
    "epilogue after a call that does not return": make_source("push %rax\ncall trap\npop %rax\nret")
    + ".type trap, %function\ntrap:\n.cfi_startproc\nud2\n.cfi_endproc\n.size trap, . - trap\n",
    "byte-encoded push": make_source("nop\n.byte 0x50\ncall *%rsi\npop %rax\n.byte 0xf3, 0xc3"),
    "byte-encoded first instruction": make_source(".byte 0xf3, 0x0f, 0x1e, 0xfa\n" + FRAME),
    "data after a push": make_source("push %rax\n.byte 0x0f, 0x01, 0xf9\ncall *%rsi\npop %rax\nret"),
    "alignment after a push": make_source("push %rax\n.p2align 4\n1: call *%rsi\npop %rax\nret"),
    "statements on one line": make_source("push %rbx; push %rbp; push %rax # a; b\ncall *%rsi\n"
                                          "pop %rax; pop %rbp ; pop %rbx; rep; ret"),
    "labels on the same line": HEADER + "f: push %rax\njz 1f\npop %rax\nret\n1: call *%rsi\npop %rax\n2: ret\n"
                                        ".size f, . - f\n",
    "comment of several lines": make_source("push %rax /* a\nb */\ncall *%rsi\n/* c\nd */ pop %rax\nret"),
    "macro of one instruction": make_source("save %rax\ncall *%rsi\npop %rax\nret", ".macro save r\npush \\r\n.endm"),
    "macro that ends with a push": make_source("nop\nSAVE(%rax)\ncall *%rsi\npop %rax\nret",
                                               "#define SAVE(r) \\\n xor %eax, %eax; push r"),
    "repetition without steps": make_source("push %rax\n.rept 3\ninc %eax\n.endr\ncall *%rsi\npop %rax\nret"),
    "conditional within the function": make_source("push %rax\n#if 0\nud2\n#else\ncall *%rsi\n#endif\npop %rax\nret"),
    "no final newline": HEADER + "f:\npush %rax\ncall *%rsi\npop %rax\nret; .size f, . - f",
    "no final newline in the context": make_source().rstrip(),
    "no final newline after an instruction": HEADER + ".size f, 5\nf:\npush %rax\ncall *%rsi\npop %rax\nret",
    "more than 64 steps": make_source("push %rax\n" * 41 + "call *%rsi\n" + "pop %rax\n" * 41 + "ret"),
    "redundant directive": make_source(".cfi_startproc\npush %rax\nnop\n.cfi_def_cfa_offset 8\ncall *%rsi\n"
                                       "pop %rax\nret\n.cfi_endproc"),
    "relative offset": make_source(".cfi_startproc\npush %rbx\n.cfi_rel_offset rbx, -8\nmov %rdi, %rbx\n"
                                   "call *%rsi\npop %rbx\nret\n.cfi_endproc"),
    "remembered state": make_source(".cfi_startproc\npush %rbx\nmov %rdi, %rbx\njz 1f\n.cfi_remember_state\n"
                                    "pop %rbx\nret\n1:\n.cfi_restore_state\ncall *%rsi\npop %rbx\nret\n.cfi_endproc"),
    "functions that share an FDE": make_source(".cfi_startproc\n" + FRAME) + ".type g, %function\ng:\n" + FRAME
    + "\n.cfi_endproc\n.size g, . - g\n",
}


@X86_ASSEMBLERS
@pytest.mark.parametrize("name", PATCHABLE_SOURCES)
def test_patch_corrects_the_source(tmp_path, name, assembler):
    assert_patch_corrects(tmp_path, PATCHABLE_SOURCES[name], assembler)


@pytest.mark.parametrize("name", ["f.s", "f.S"])
def test_added_lines_keep_crlf(tmp_path, name):
    patched = assert_patch_corrects(tmp_path, make_source().replace("\n", "\r\n"), name=name)
    assert patched.count("\n") == patched.count("\r\n")


def test_patch_covers_more_functions_than_the_text_report_shows(tmp_path):
    functions = [f".type g{i}, %function\ng{i}:\n{FRAME}\n.size g{i}, . - g{i}\n" + "\n" * i for i in range(30)]
    assert assert_patch_corrects(tmp_path, make_source() + "".join(functions)).count(".cfi_startproc") == 31


UNPATCHABLE_SOURCES = {
    "macro": make_source("nop\nsave\ncall *%rsi\nadd $16, %rsp\nret", ".macro save\npush %rax\npush %rax\n.endm"),
    "preprocessor macro": make_source("nop\nSAVE\ncall *%rsi\nadd $16, %rsp\nret", "#define SAVE push %rax; push %rax"),
    "repetition": make_source("nop\n.rept 2\npush %rax\n.endr\ncall *%rsi\nadd $16, %rsp\nret"),
    "two pushes in one directive": make_source("nop\n.byte 0x50, 0x50\ncall *%rsi\nadd $16, %rsp\nret"),
    "macro that defines the label": HEADER + ".macro entry n\n.p2align 4\n\\n: push %rax\n.endm\nentry f\n"
                                             "call *%rsi\npop %rax\nret\n.size f, . - f\n",
}


@X86_ASSEMBLERS
@pytest.mark.parametrize("name", UNPATCHABLE_SOURCES)
def test_no_patch_within_an_expansion(tmp_path, name, assembler):
    write_and_assemble(tmp_path, UNPATCHABLE_SOURCES[name], assembler)
    assert_no_patch(tmp_path, "no patch for f: a directive belongs within a macro")
    assert "fix: `" not in run_dwlint(RULES, "f.o", cwd=tmp_path).stdout


def test_macros_of_an_included_file(tmp_path):
    (tmp_path / "macros.h").write_text("#define ENTRY(n) .p2align 4; n:\n#define ENDBR endbr64\n"
                                       ".macro function n\n.p2align 4\n\\n: endbr64\n.endm\n")
    prefix, suffix = f'#include "macros.h"\n{HEADER}.Lprevious_end:\n', f"\n{FRAME}\n.size f, . - f\n"
    assert_patch_corrects(tmp_path, prefix + "ENTRY(f)\nENDBR" + suffix)
    write_and_assemble(tmp_path, prefix + "function f" + suffix)
    assert_no_patch(tmp_path, "a directive belongs within a macro")


def test_no_patch_if_a_conditional_would_unbalance_the_fde(tmp_path):
    write_and_assemble(tmp_path, make_source("push %rax\ncall *%rsi\npop %rax\n#if 1\nret\n#else\njmp *%rdi\n#endif"))
    assert_no_patch(tmp_path, "different parts of a conditional")


def test_no_patch_for_a_file_that_is_included_twice(tmp_path):
    (tmp_path / "body.h").write_text(FRAME + "\n")
    second = '.type g, %function\ng:\n#include "body.h"\n.size g, . - g\n'
    write_and_assemble(tmp_path, make_source('#include "body.h"') + second)
    assert_no_patch(tmp_path, "no patch for g")


def test_inputs_from_one_source_must_agree(tmp_path):
    (tmp_path / "f.S").write_text(make_source("sub $SIZE, %rsp\ncall *%rsi\nadd $SIZE, %rsp\nret"))
    run_shell("gcc -g -DSIZE=8 -c f.S -o a.o; gcc -g -DSIZE=24 -c f.S -o b.o", tmp_path)
    run_shell("gcc -shared -nostdlib a.o -o a.so", tmp_path)
    assert run_fix_diff(tmp_path, "a.o", "a.so").stdout == run_fix_diff(tmp_path, "a.o").stdout != b""
    assert_no_patch(tmp_path, "needs different directives", "a.o", "b.o")


def test_no_patch_for_a_source_that_changed(tmp_path):
    write_and_assemble(tmp_path, make_source())
    build_time = (tmp_path / "f.o").stat().st_mtime
    (tmp_path / "f.S").write_text("\n" + make_source())
    os.utime(tmp_path / "f.S", (build_time + 1, build_time + 1))
    assert_no_patch(tmp_path, "f.S is newer than the binary")
    os.utime(tmp_path / "f.S", (0, 0))
    assert_no_patch(tmp_path, "does not match the line table")
    (tmp_path / "f.S").unlink()
    assert_no_patch(tmp_path, "f.S is not a readable text file")


def test_patch_names_only_files_below_the_current_directory(tmp_path):
    for name in ("src", "build"):
        (tmp_path / name).mkdir()
    (tmp_path / "src/f.S").write_text(make_source())
    (tmp_path / "build/link.S").symlink_to("../src/f.S")
    assemble(tmp_path / "build", name="link.S")
    assert_no_patch(tmp_path / "build", "src/f.S is outside the current directory")
    assert run_fix_diff(tmp_path, "build/f.o").stdout.startswith(b"--- src/f.S\n+++ src/f.S\n@@ ")


def test_source_map_locates_the_source(tmp_path):
    (tmp_path / "f.S").write_text(make_source())
    assemble(tmp_path, options=[f"-fdebug-prefix-map={tmp_path}=/nonexistent"])
    assert_no_patch(tmp_path, "/nonexistent/f.S")
    assert run_fix_diff(tmp_path, f"--source-map=/nonexistent={tmp_path}", "f.o").stdout.startswith(b"--- f.S\n")


def test_special_characters_in_a_path_are_quoted(tmp_path):
    name = "a b\033[2J.s"
    assert_patch_corrects(tmp_path, make_source(), name=name)
    write_and_assemble(tmp_path, make_source(), name=name)
    assert run_fix_diff(tmp_path, "f.o").stdout.startswith(b'--- "a b\\033[2J.s"\n')


def test_no_patch_for_inline_assembly(tmp_path):
    source = 'void f(void (*g)(void)) { __asm__ volatile("push %%rax; call *%0; pop %%rax" : : "r"(g)); }\n'
    write_and_assemble(tmp_path, source, "gcc -O2", "f.c")
    assert_no_patch(tmp_path, "no line table of an assembly source")
    assert "fix: `" not in run_dwlint(RULES, "f.o", cwd=tmp_path).stdout


def test_nasm_gets_no_directives(tmp_path):
    require_tools("nasm", "gcc")
    (tmp_path / "f.asm").write_text("global f:function (f.end - f)\nf: push rax\ncall rsi\npop rax\nret\n.end:\n")
    run_shell("nasm -f elf64 -g -F dwarf f.asm -o f.o; gcc -shared -nostdlib -z noexecstack f.o -o f.so", tmp_path)
    assert_no_patch(tmp_path, "its assembler has no CFI directives", "f.so")
    text = run_dwlint(RULES, "f.so", cwd=tmp_path).stdout
    assert "[fde-missing]" in text and ".cfi_" not in text
    assert [(finding["fix"], finding["details"]) for finding in lint(RULES, tmp_path / "f.so").findings] == [(None, [])]


def test_json_has_the_steps_as_data(tmp_path):
    write_and_assemble(tmp_path, make_source("push %rbx; call *%rsi\npop %rbx\nret"))
    fix = lint(RULES, tmp_path / "f.o").findings[0]["fix"]
    assert fix["patch_error"] is None and len(fix["steps"]) == 4
    assert fix["steps"][1] == {"directives": [".cfi_adjust_cfa_offset 8", ".cfi_offset rbx, -16"], "position": "after",
                               "address": "0x0", "source": {"file": str(tmp_path / "f.S"), "line": 7}, "column": 10}


def test_correct_source_gives_an_empty_patch(tmp_path):
    assert_patch_corrects(tmp_path, make_source())
    result = run_fix_diff(tmp_path, "f.o")
    assert (result.returncode, result.stdout) == (0, b"")


def test_json_counts_what_the_patch_resolves(tmp_path):
    unpatchable = ".type g, %function\ng:\nnop\n.byte 0x50, 0x50\ncall *%rsi\nadd $16, %rsp\nret\n.size g, . - g\n"
    write_and_assemble(tmp_path, make_source() + unpatchable)
    fixed = lint(RULES, "--fix-diff", "f.o", cwd=tmp_path).file["fixed"]
    assert fixed["count"] == 1 and [function["symbol"] for function in fixed["unfixed"]] == ["g"]


def test_help_and_summary_count_what_fix_repairs(tmp_path):
    unprovable = ".type g, %function\ng:\ntest %edi, %edi\njz 1f\npush %rax\n1: call *%rsi\nud2\n.size g, . - g\n"
    write_and_assemble(tmp_path, make_source() + unprovable)
    run_shell("gcc -shared f.o -o f.so; strip -g f.so", tmp_path)
    text = run_dwlint("--select=fde-missing", "f.so", cwd=tmp_path).stdout
    assert "2 errors" in text and "repair this file with --fix\n" in text and "--fix repairs 1 finding\n" in text
    assert "fix: `" not in text
    assert lint("--select=fde-missing", "--fix", tmp_path / "f.so").file["fixed"]["count"] == 1
    for path in ("f.so", "f.o"):
        text = run_dwlint("--select=fde-missing", path, cwd=tmp_path).stdout
        assert "[fde-missing]" in text and "with --fix" not in text and "--fix repairs" not in text
