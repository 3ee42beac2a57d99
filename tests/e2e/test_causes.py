"""Reports group findings by cause, rank causes and files, and give the toolchain's own remedy."""

import re

import pytest

from harness import lint, require_tools, run_dwlint, run_shell

QUIET_RULES = "--ignore=debug-info-missing,build-id-missing"


def build_library(directory, name, function_count, body_size, flags=""):
    """Each function has a frame, no CFI, and `body_size` + 2 bytes."""
    (directory / f"{name}.s").write_text("".join(
        f".p2align 4\n.globl f{i}\n.type f{i},@function\nf{i}: push %rbx\n.fill {body_size - 1},1,0xfc\npop %rbx\nret\n"
        f".size f{i},.-f{i}\n" for i in range(function_count)))
    run_shell(f"gcc -shared -nostdlib -Wl,-z,noexecstack {flags} {name}.s -o {name}.so", directory)


def get_summary_files(output):
    return re.findall(r"^(\S+): \d[\d,]* errors?,", output, re.M)


def test_one_cause_is_one_entry(tmp_path):
    build_library(tmp_path, "a", 40, 98)
    output = run_dwlint(QUIET_RULES, "a.so", cwd=tmp_path).stdout
    assert output.startswith("fde-missing: 40 errors in 3.9 KiB of code\n") and output.count("help:") == 1
    assert "### `fde-missing`: 40 errors in 3.9 KiB of code\n" in run_dwlint(
        QUIET_RULES, "--format=markdown", "a.so", cwd=tmp_path).stdout
    assert len(lint(QUIET_RULES, tmp_path / "a.so").get_findings("fde-missing")) == 40


def test_files_are_ranked_by_the_code_that_cannot_be_unwound(tmp_path):
    sizes = {f"lib{i:02}": size for i, size in enumerate([30, 900, 10, 500, 20, 700, 40, 50, 60, 70, 800])}
    for name, size in sizes.items():
        build_library(tmp_path, name, 1, size)
    build_library(tmp_path, "many", 8, 4)
    (tmp_path / "large.s").write_text(".cfi_startproc\n.fill 5000,1,0xfc\nret\n.cfi_endproc\n")
    run_shell("gcc -shared -nostdlib -Wl,-z,noexecstack large.s -o large.so && rm *.s", tmp_path)
    expected = [f"./{name}.so" for name in sorted(sizes | {"many": 46}, key=(sizes | {"many": 46}).get, reverse=True)]
    output = run_dwlint(".", cwd=tmp_path).stdout
    assert get_summary_files(output) == expected + ["./large.so"]
    assert output.startswith("fde-missing: 19 errors") and output.splitlines()[1].startswith(expected[0])
    assert "./lib01.so: 2 errors, 1 warning, 0 notes; 902 bytes cannot be unwound\n" in output
    markdown = run_dwlint("--format=markdown", ".", cwd=tmp_path).stdout
    assert re.findall(r"^\| `(\S+)` \|", markdown, re.M) == expected + ["./large.so"]


def test_files_are_grouped_by_package(tmp_path):
    for name, size in {"a": 300, "b": 10, "c": 200, "d": 250}.items():
        build_library(tmp_path, name, 1, size)
    run_shell("tar cf first.tar a.so b.so && tar cf second.tar c.so d.so", tmp_path)
    output = run_dwlint(QUIET_RULES, "first.tar", "second.tar", cwd=tmp_path).stdout
    assert get_summary_files(output) == ["second.tar(d.so)", "second.tar(c.so)", "first.tar(a.so)", "first.tar(b.so)"]
    assert "\nsecond.tar: 2 files: 2 errors, 0 warnings, 0 notes; 454 bytes cannot be unwound\n" in output


def test_members_of_a_static_library_are_ranked_as_files(tmp_path):
    for name, size in {"a": 300, "b": 10, "c": 200}.items():
        build_library(tmp_path, name, 1, size)
    run_shell("gcc -c a.s b.s && ar rc lib.a a.o b.o", tmp_path)
    output = run_dwlint(QUIET_RULES, "lib.a", "c.so", cwd=tmp_path).stdout
    assert get_summary_files(output) == ["lib.a(a.o)", "c.so", "lib.a(b.o)"]


@pytest.mark.parametrize("flags, strip", [("-g -F dwarf", "true"), ("", "true"), ("", "strip")])
def test_nasm_is_recognised(tmp_path, flags, strip):
    require_tools("nasm")
    (tmp_path / "a.asm").write_text("".join(
        f"align 16\nglobal f{i}:function (f{i}.end - f{i})\nf{i}: push rbx\npop rbx\nret\n.end:\n" for i in range(4)))
    run_shell(f"nasm -felf64 {flags} a.asm && gcc -shared -nostdlib -Wl,-z,noexecstack a.o -o a.so && {strip} a.so",
              tmp_path)
    output = run_dwlint(QUIET_RULES, "a.so", cwd=tmp_path).stdout
    assert "fde-missing: 4 errors in 12 bytes of code from NASM\n" in output
    assert "has no CFI directives: run dwlint --fix on the linked file\n" in output


def test_stripped_gnu_assembly_is_not_taken_for_nasm(tmp_path):
    build_library(tmp_path, "a", 4, 2, "-s")
    assert "NASM" not in run_dwlint(QUIET_RULES, "a.so", cwd=tmp_path).stdout


@pytest.mark.parametrize("following_bytes, is_nasm", [("0x0f, 0x1f, 0x44, 0, 0", True), ("1, 2, 3, 4, 5", False)])
def test_short_padding_before_data_identifies_no_assembler(tmp_path, following_bytes, is_nasm):
    """GHC aligns to 8 bytes, and then emits an info table."""
    (tmp_path / "a.s").write_text(f"""
        .p2align 4; .globl f; .type f,@function
        f: push %rbx; pop %rbx; ret; .size f,.-f
        .byte 0x0f, 0x1f, 0x44, 0, 0, {following_bytes}, 0x90, 0x90, 0x90
    """)
    run_shell("gcc -shared -nostdlib -s -Wl,-z,noexecstack a.s -o a.so", tmp_path)
    assert ("NASM" in run_dwlint("--select=fde-missing", "a.so", cwd=tmp_path).stdout) == is_nasm


def test_nasm_object_has_nasm_options(tmp_path):
    require_tools("nasm")
    (tmp_path / "a.asm").write_text("global f:function (f.end - f)\nf: push rbx\npop rbx\nret\n.end:\n")
    run_shell("nasm -felf64 a.asm", tmp_path)
    assert "help: assemble with nasm -g -F dwarf" in run_dwlint("a.o", cwd=tmp_path).stdout


@pytest.mark.parametrize("section, contents, remedy", [
    (".svm_heap", "heap", "native-image -g"),
    (".go.buildinfo", "info", "without -ldflags=-w"),
    (".comment", "rustc version 1.95.0", "Cargo.toml"),
    (".comment", "GCC: (GNU) 16.2.0", "compile with -g"),
    (".rodata", "/library/core/src/a.rs /library/core/src/b.rs", "Cargo.toml"),
    (".rodata", "/library/core/src/", "compile with -g"),
    (".rodata", "GHCRTS, the GHCRTS variable", "ghc -g"),
])
def test_remedy_is_that_of_the_toolchain(tmp_path, section, contents, remedy):
    (tmp_path / "a.s").write_text(f'ret\n.section {section}\n.asciz "{contents}"\n')
    run_shell("gcc -shared -nostdlib -Wl,-z,noexecstack a.s -o a.so", tmp_path)
    assert remedy in run_dwlint("--select=debug-info-missing", "a.so", cwd=tmp_path).stdout


def test_small_base_is_shown(tmp_path):
    (tmp_path / "c.c").write_text("int compiled(int x) { return x + 1; }")
    run_shell("gcc -g -O2 -c c.c", tmp_path)
    build_library(tmp_path, "few", 9, 2, "c.o")
    output = run_dwlint("few.so", cwd=tmp_path).stdout
    assert "lines 100% (in 1 of 10)" in output and "CFI verified 100% (in 1 of 10)" in output
    build_library(tmp_path, "half", 1, 2, "c.o")
    assert "(in " not in run_dwlint("half.so", cwd=tmp_path).stdout


def test_healthy_program_prints_only_its_summary(tmp_path):
    (tmp_path / "a.c").write_text("int f(int x) { return x * 3; }\nint main(int c, char **v) { return f(c) + !v; }")
    run_shell("gcc -g -O2 -Wl,--build-id a.c -o a", tmp_path)
    output = run_dwlint("a", cwd=tmp_path).stdout
    assert output.startswith("a: 0 errors, 0 warnings, 1 note\n") and "aranges-unsorted" not in output
    for option in "--all", "--enable=aranges-unsorted", "--fail-on=note", "--error=aranges-unsorted":
        assert "[aranges-unsorted]" in run_dwlint(option, "a", cwd=tmp_path).stdout
    [producer] = lint(tmp_path / "a").file["producers"]
    assert producer.startswith("GNU C")
