/* APX instructions that compilers rarely emit, with correct CFI. -DWRONG corrupts the CFI of one function. */
#define BEGIN(name) .globl name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

BEGIN(pairs)
#ifdef WRONG
    push2p %rbx, %r15
#else
    push2p %r15, %rbx
#endif
    .cfi_adjust_cfa_offset 16
    .cfi_offset %rbx, -16
    .cfi_offset %r15, -24
    {nf} sub $0x108, %rsp
    .cfi_adjust_cfa_offset 0x108
    xor %ebx, %r17d, %ebx
    sete %r15b
    call *%r18
    add $8, %rsp, %rax
    lea 0x100(%rax), %rsp
    .cfi_adjust_cfa_offset -0x108
    pop2p %rbx, %r15
    .cfi_adjust_cfa_offset -16
    .cfi_restore %rbx
    .cfi_restore %r15
    ret
END(pairs)

/* The low bits of r20 and r21 are those of rsp and rbp. */
BEGIN(high_registers)
    pushp %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    mov %rdi, %r20
    mov $1, %r21d
    sub $64, %r21
    mov %rax, (%r21)
    mov %rax, (%rbp,%r20)
    lea 8(%rdi), %r21
    imul 0x1000(%r20,%r21,4), %r21
    vcvttsd2si %xmm0, %r21
    vmovq %xmm0, %r21
    vmovdqu64 0x40(%r20), %zmm5
    vpshufd $1, 0x1234(%r20), %zmm5
    vpalignr $1, (%r20,%r21), %zmm1, %zmm5
    rorx $3, %r16, %r21
    blsr %r16, %r21
    kmovq %k1, %r21
    ccmpneq {dfv=zf} $0x1234, %rbp
    ctestew {dfv=} $0x1234, (%r20)
    ctesteb {dfv=} $1, %bpl
    shld $3, %rbp, %rax, %rcx
    imulzu $0x1234, %bp, %ax
    cfcmovne %rbp, (%rdi)
    cmovne %rbp, %rbp, %rax
    {nf} div %rbp
    call *8(%r21)
    popp %rbp
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    jmpabs $0x123456789
END(high_registers)

    .section .note.GNU-stack, "", @progbits
