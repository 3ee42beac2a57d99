/* The README's example: one function lacks CFI, and the other leaves out a change of rsp. */
    .globl dot_product, trampoline
    .type dot_product, @function
dot_product:
    mov %rdi, %rax
    ret
    .size dot_product, . - dot_product

    .type trampoline, @function
trampoline:
    .cfi_startproc
    sub $24, %rsp
    /* .cfi_adjust_cfa_offset 24 belongs here. */
    call dispatch
    add $24, %rsp
    ret
    .cfi_endproc
    .size trampoline, . - trampoline

    .section .note.GNU-stack, "", @progbits
