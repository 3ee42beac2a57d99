"""Rows that read an overwritten stack slot, and frame pointers that no row can recover."""

import pytest
from harness import lint, require_tools, run_shell

# The compiler, a prologue, and a call. Each prologue leaves the CFA only in the slot at sp+24 of a realigned stack,
# and the return address where its rule finds it.
TARGETS = {
    "x86-64": ("gcc", """lea 8(%rsp), %rax; .cfi_def_cfa rax, 0; sub $128, %rsp; and $-64, %rsp
               mov %rax, 24(%rsp); .cfi_escape 0x0f, 3, 0x77, 24, 6""", "call *%rsi; ud2"),
    "i386": ("i686-linux-gnu-gcc", """lea 4(%esp), %eax; .cfi_def_cfa eax, 0; sub $128, %esp; and $-64, %esp
             mov %eax, 24(%esp); .cfi_escape 0x0f, 3, 0x74, 24, 6""", "call *%edx; ud2"),
    "aarch64": ("aarch64-linux-gnu-gcc", """mov x9, sp; .cfi_def_cfa 9, 0; str x30, [sp, -16]!; .cfi_offset 30, -16
                sub x10, sp, 128; and sp, x10, -64; str x9, [sp, 24]; .cfi_escape 0x0f, 3, 0x8f, 24, 6""",
                "blr x1; brk 0"),
    "arm": ("arm-linux-gnueabihf-gcc", """.fpu neon; mov ip, sp; .cfi_def_cfa 12, 0; push {r3, lr}; .cfi_offset 14, -4
            sub r2, sp, #128; bic r2, r2, #63; mov sp, r2; str ip, [sp, #24]; .cfi_escape 0x0f, 3, 0x7d, 24, 6""",
            "blx r1; udf #0"),
    "riscv64": ("riscv64-linux-gnu-gcc", """mv t1, sp; .cfi_def_cfa 6, 0; addi sp, sp, -128; sd ra, 120(sp)
                .cfi_offset 1, -8; andi sp, sp, -64; sd t1, 24(sp); .cfi_escape 0x0f, 3, 0x72, 24, 6""",
                "jalr a1; unimp"),
    "ppc64": ("powerpc64le-linux-gnu-gcc", """.machine power9; mflr 0; std 0, 16(1); .cfi_offset 65, 16; mr 11, 1
              .cfi_def_cfa 11, 0; addi 1, 1, -128; clrrdi 1, 1, 6; std 11, 24(1); .cfi_escape 0x0f, 3, 0x71, 24, 6""",
              "bctrl; trap"),
    "s390x": ("s390x-linux-gnu-gcc", """.machine z13; stmg %r14, %r15, 112(%r15); .cfi_offset 14, -48
              .cfi_offset 15, -40; la %r1, 160(%r15); .cfi_def_cfa 1, 0; aghi %r15, -256; nill %r15, 0xffc0
              stg %r1, 24(%r15); .cfi_escape 0x0f, 3, 0x7f, 24, 6""", "basr %r14, %r3; j ."),
}

# The target, a store that overlaps the slot, and one that misses it.
STORES = [
    ("x86-64", "mov %rdi, 24(%rsp)", "mov %rdi, 32(%rsp)"),
    ("x86-64", "movups %xmm0, 9(%rsp)", "movups %xmm0, 8(%rsp)"),
    ("x86-64", "movsd %xmm0, 20(%rsp)", "movss %xmm0, 20(%rsp)"),
    ("x86-64", "vmovdqa %ymm0, (%rsp)", "vmovdqa %ymm0, 32(%rsp)"),
    ("x86-64", "vmovdqa64 %zmm0, (%rsp)", "vmovdqa64 %zmm0, (%rsp){%k1}"),
    ("x86-64", "vmovups %ymm0, (%rsp)", "vmaskmovps %ymm0, %ymm1, (%rsp)"),
    ("x86-64", "fstpl 20(%rsp)", "lock orl $0, 24(%rsp)"),
    ("x86-64", "1: movq $0, 24(%rsp); dec %ecx; jnz 1b", "1: mov %rax, 24(%rsp); dec %ecx; jnz 1b"),
    ("x86-64", "jz 1f; mov %rdi, 24(%rsp); 1:", "jz 1f; mov %rdi, 16(%rsp); 1:"),
    ("x86-64", "add $32, %rsp; .cfi_escape 0x0f, 3, 0x77, 0x78, 6", "add $16, %rsp; .cfi_escape 0x0f, 3, 0x77, 8, 6"),
    ("i386", "mov %ecx, 24(%esp)", "mov %ecx, 28(%esp)"),
    ("i386", "movaps %xmm0, 16(%esp)", "movq %xmm0, 16(%esp)"),
    ("aarch64", "str x0, [sp, 24]", "str x0, [sp, 16]"),
    ("aarch64", "str q0, [sp, 16]", "str d0, [sp, 16]"),
    ("aarch64", "stp q0, q1, [sp]", "stp q0, q1, [sp, 32]"),
    ("aarch64", "st1 {v0.2d, v1.2d}, [sp]", "st1 {v0.1d-v2.1d}, [sp]"),
    ("arm", "str r0, [sp, #24]", "str r0, [sp, #20]"),
    ("arm", "vstr d0, [sp, #20]", "vstr s0, [sp, #20]"),
    ("arm", "vstmia sp, {d0-d3}", "vstmia sp, {d0-d2}"),
    ("arm", "vst1.64 {d0-d3}, [sp]", "vst1.64 {d0-d2}, [sp]"),
    ("riscv64", "sd a0, 24(sp)", "sd a0, 16(sp)"),
    ("ppc64", "std 3, 24(1)", "std 3, 32(1)"),
    ("ppc64", "stxv 0, 16(1)", "stxv 0, 32(1)"),
    ("s390x", "stg %r2, 24(%r15)", "stg %r2, 16(%r15)"),
    ("s390x", "vst %v0, 16(%r15)", "vst %v0, 8(%r15)"),
    ("s390x", "vstm %v16, %v17, 0(%r15)", "vstm %v16, %v17, 32(%r15)"),
]


def lint_function(directory, target, body):
    compiler = TARGETS[target][0]
    require_tools(compiler)
    (directory / "f.s").write_text(f".globl f; .type f,%function; f: .cfi_startproc\n{body}\n"
                                   '.cfi_endproc; .size f,.-f\n.section .note.GNU-stack,"",%progbits\n')
    run_shell(f"{compiler} -shared -nostdlib f.s -o out", directory)
    return lint("--select=cfi-*", directory / "out")


def get_rules(report):
    return {finding["rule"] for finding in report.findings}


@pytest.mark.parametrize("target, overlapping, disjoint", STORES)
def test_store_over_the_slot_of_a_cfa_expression(tmp_path, target, overlapping, disjoint):
    _, prologue, call = TARGETS[target]
    assert "cfi-wrong-at-call" in get_rules(lint_function(tmp_path, target, f"{prologue}\n{overlapping}\n{call}"))
    assert get_rules(lint_function(tmp_path, target, f"{prologue}\n{disjoint}\n{call}")) == set()


@pytest.mark.parametrize("target", TARGETS)
def test_cfa_expression_without_deref(tmp_path, target):
    _, prologue, call = TARGETS[target]
    prologue = prologue.replace("0x0f, 3,", "0x0f, 2,").removesuffix(", 6")
    assert "cfi-wrong-at-call" in get_rules(lint_function(tmp_path, target, f"{prologue}\n{call}"))


def test_vector_store_over_a_saved_register_is_undecided(tmp_path):
    body = "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16; movups %xmm0, {}(%rsp); call *%rsi; ud2"
    assert get_rules(lint_function(tmp_path, "x86-64", body.format(-8))) == {"cfi-undecided"}
    assert get_rules(lint_function(tmp_path, "x86-64", body.format(-16))) == set()


X86_FRAME = "push %rax; .cfi_def_cfa_offset 16"
AARCH64_FRAME = "str x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 30, -16"
RISCV_FRAME = "addi sp, sp, -16; .cfi_def_cfa_offset 16; sd ra, 8(sp); .cfi_offset 1, -8"


@pytest.mark.parametrize("target, save, overwrite, reload", [
    ("x86-64", f"{X86_FRAME}; mov %rbp, %fs:16", "mov %rdi, %rbp", "mov %fs:16, %rbp"),
    ("x86-64", f"{X86_FRAME}; mov %rbp, (%rdx)", "xor %ebp, %ebp", "mov (%rdx), %rax; mov %rax, %rbp"),
    ("x86-64", f"{X86_FRAME}; mov %rbp, (%rdx)", "mov %rsp, %rbp", "mov (%rdx), %rbp; xor %rdi, %rbp"),
    ("i386", "mov %ebp, %gs:16", "mov %ecx, %ebp", "mov %gs:16, %ebp"),
    ("aarch64", f"{AARCH64_FRAME}; str x29, [x2]", "mov x29, x0", "ldr x29, [x2]"),
    ("riscv64", f"{RISCV_FRAME}; sd s0, 16(tp)", "mv s0, a0", "ld s0, 16(tp)"),
])
def test_frame_pointer_saved_outside_the_frame(tmp_path, target, save, overwrite, reload):
    call = TARGETS[target][2]
    assert get_rules(lint_function(tmp_path, target, f"{save}; {overwrite}; {call}")) == {"cfi-wrong-save"}
    assert get_rules(lint_function(tmp_path, target, f"{save}; {overwrite}; {reload}; {call}")) == {"cfi-undecided"}


@pytest.mark.parametrize("directive, is_excused", [(".cfi_undefined rbp", True), (".cfi_undefined rbx", False)])
def test_undefined_frame_pointer_is_excused(tmp_path, directive, is_excused):
    report = lint_function(tmp_path, "x86-64", f"{X86_FRAME}; {directive}; mov %rdi, %rbp; call *%rsi; ud2")
    assert get_rules(report) == (set() if is_excused else {"cfi-wrong-save"})
    assert any("discards the caller" in excuse["reason"] for excuse in report.file["excused"]) == is_excused
