"""The methods of a GraalVM native image are found with their exact extents, without symbols or references."""

import pytest
from harness import get_symbol_range, lint, require_tools, run_shell

X86_METHODS = {
    "with_slow_path": "sub $8,%rsp; jle 2f; 1: add $8,%rsp; ret; .p2align 4; 2: push %rax; call with_handler; jmp 1b",
    "with_handler": "sub $8,%rsp; call with_table; 1: add $8,%rsp; ret; mov %rax,%rdi; call with_table; jmp 1b",
    "with_table": "sub $8,%rsp; lea 2f(%rip),%rax; jmp *%rax; 1: add $8,%rsp; ret; .p2align 2;"
                  "2: .long 1b-2b, 1b-2b, 1b-2b",
    "with_hash_table": "sub $8,%rsp; lea 2f(%rip),%rax; jmp *%rax; 1: add $8,%rsp; ret; .p2align 3;"
                       "2: .long 0x06060606, 1b-2b, 0x07070707, 1b-2b",
    "with_trap": "sub $8,%rsp; lea 2f(%rip),%rax; jmp *%rax; 1: .nops 2; int3; ud2; .p2align 2; 2: .long 1b-2b",
    "with_halt": "sub $8,%rsp; lea 2f(%rip),%rax; jmp *%rax; 1: hlt; ud2; .p2align 2; 2: .long 1b-2b",
    # The table's first byte, 0x9c, decodes as pushf.
    "with_push_in_table": "sub $8,%rsp; lea 2f(%rip),%rax; jmp *%rax; .nops 15;"
                          "1: .rept 33; mov %rax,%rdx; .endr; ret; 2: .long 1b-2b",
    "with_unknown_opcode": "sub $8,%rsp; jz 1f; .byte 0x06; 1: add $8,%rsp; ret",
    "without_filler": "sub $8,%rsp; .nops 7; call with_table",
    "last_method": "push %rbp; call with_table; nop",
}
AARCH64_METHODS = {
    "with_handler": "sub sp,sp,16; bl with_table; 1: add sp,sp,16; ret; bl with_table; b 1b",
    "with_table": "sub sp,sp,16; adr x9,2f; br x9; 1: add sp,sp,16; ret; 2: .word 1b-2b, 1b-2b",
    "without_filler": "stp x29,x30,[sp,-16]!; mov x0,1; bl with_table; nop",
    **{f"in_long_run_{index}": "sub sp,sp,16; mov x0,1; add sp,sp,16; ret" for index in range(20)},
    "last_method": "paciasp; sub sp,sp,16; bl with_table",
}
HEAP = '.section .svm_heap,"aw"; .p2align 3; .quad with_handler + 4, with_table + 4\n'
MARKER = ".globl __svm_code_section; .type __svm_code_section,%function; __svm_code_section:\n"


def link_image(directory, target, methods, prefix="", suffix=""):
    """Link `methods` as GraalVM does, into `full` and its stripped copy `out`."""
    require_tools(f"{target}-linux-gnu-gcc")
    code = "".join(f"{name}: {body}; .size {name},.-{name}; .balign 16,0xcc\n" for name, body in methods.items())
    (directory / "image.s").write_text(
        f".text; .globl _start; _start: .cfi_startproc; ret; .cfi_endproc; .balign 4096,0\n{prefix}{code}{suffix}")
    run_shell(f"{target}-linux-gnu-gcc -nostdlib -Wl,-E,--no-dynamic-linker -pie image.s -o full;"
              f"{target}-linux-gnu-strip full -o out", directory)


@pytest.mark.parametrize("target, methods", [("x86_64", X86_METHODS), ("aarch64", AARCH64_METHODS)])
@pytest.mark.parametrize("prefix, suffix", [("", HEAP), (MARKER, "")], ids=["heap", "marker"])
def test_methods_have_exact_extents(tmp_path, target, methods, prefix, suffix):
    link_image(tmp_path, target, methods, prefix, suffix)
    report = lint("--select=fde-missing*,symbol-no-size", tmp_path / "out")
    actual = [(f["rule"], f["symbol"], range(int(f["address"], 16), int(f["address"], 16) + f["size"]))
              for f in report.findings]
    assert actual == [("fde-missing", None, get_symbol_range(tmp_path / "full", name)) for name in methods]
    explained = report.file["coverage"]["explained"]
    assert explained["covered"] == explained["total"]


def test_parallel_sweep_finds_methods_that_cross_chunks(tmp_path):
    """A task of the sweep starts every 256 KiB, and stops after 512 KiB."""
    methods = {f"method_{index}": f"sub $8,%rsp; .rept {count}; movabs $1<<40,%rax; .endr; add $8,%rsp; ret"
               for index, count in enumerate([3, 20_000, 10_000, 5, 80_000, 7, 9])}
    link_image(tmp_path, "x86_64", methods, MARKER)
    expected = [get_symbol_range(tmp_path / "full", name) for name in methods]
    for jobs in ("-j1", "-j3"):
        findings = lint(jobs, "--select=fde-missing*", tmp_path / "out").findings
        assert [range(int(f["address"], 16), int(f["address"], 16) + f["size"]) for f in findings] == expected


def test_unreferenced_code_of_other_programs_is_not_swept(tmp_path):
    link_image(tmp_path, "x86_64", X86_METHODS)
    assert lint("--select=fde-missing*", tmp_path / "out").findings == []


def test_fix_covers_methods_and_c_code_in_one_run(tmp_path):
    """The C function is unaligned, and too far from the first methods for a partial pass to analyze them."""
    methods = {"with_handler": X86_METHODS["with_handler"], "with_table": "push %rax; call c_function; pop %rdx; ret",
               "large": "sub $8,%rsp; .rept 10000; movabs $1<<40,%rax; .endr; add $8,%rsp; ret"}
    c_code = ".byte 0,0,0; c_function: push %rbx; call with_handler; pop %rbx; ret\n"
    link_image(tmp_path, "x86_64", methods, suffix=c_code + HEAP)
    assert len(lint("--select=fde-missing*", tmp_path / "out").findings) == len(methods) + 1
    lint("--fix-output", tmp_path / "fixed", tmp_path / "out")
    assert lint("--select=fde-*,cfi-*", tmp_path / "fixed").findings == []
    lint("--fix-output", tmp_path / "fixed_again", tmp_path / "fixed")
    assert (tmp_path / "fixed_again").read_bytes() == (tmp_path / "fixed").read_bytes()
