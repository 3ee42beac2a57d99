/* Functions whose CFI is wrong or missing, or which corrupt their return address. */
#define FUNCTION(name) .globl name; .type name, @function; name:
#define END(name) .size name, . - name

	.text
FUNCTION(skips_a_frame)
	.cfi_startproc
	.cfi_def_cfa %rbp, 16
	.cfi_offset %rbp, -16
	movl $1, 0
	ret
	.cfi_endproc
END(skips_a_frame)

FUNCTION(has_undefined_ra)
	.cfi_startproc
	.cfi_undefined %rip
	push %rax
	.cfi_adjust_cfa_offset 8
	call boom
	pop %rax
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc
END(has_undefined_ra)

FUNCTION(omits_rbp_rule)
	.cfi_startproc
	push %rbp
	.cfi_adjust_cfa_offset 8
	xor %ebp, %ebp
	call boom
	pop %rbp
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc
END(omits_rbp_rule)

/* The symbol starts with an exit path and the entry point follows it, as in Dart's code. */
FUNCTION(has_late_entry)
	.cfi_startproc
	.cfi_def_cfa %rbp, 16
	.cfi_offset %rbp, -16
	jmp *(%r14)
.Llate_entry:
	push %rbp
	mov %rsp, %rbp
	call boom
	mov %rbp, %rsp
	pop %rbp
	ret
	.cfi_endproc
END(has_late_entry)

	.section .data.rel.ro, "aw"
	.globl late_entry
late_entry:
	.quad .Llate_entry
	.text

/* Never returns. The new stack has a stale return address in the slot that the CFI specifies. */
FUNCTION(switches_stack)
	.cfi_startproc
	mov (%rsp), %rax
	lea other_stack + 4088(%rip), %rsp
	mov %rax, (%rsp)
	call boom
	ud2
	.cfi_endproc
END(switches_stack)
	.comm other_stack, 4096, 16

/* Its cold fragment never returns, so only the jump into the fragment determines the frame layout. */
FUNCTION(has_fragment)
	push %rbp
	sub $32, %rsp
	xor %ebp, %ebp
	jz has_fragment.cold
	add $32, %rsp
	pop %rbp
	ret
END(has_fragment)

FUNCTION(returns_into_code)
	.cfi_startproc
	lea has_fragment + 1(%rip), %rax
	xchg %rax, (%rsp)
	jmp calls_boom
	.cfi_endproc
END(returns_into_code)

	.type has_fragment.cold, @function
has_fragment.cold:
	call boom
	ud2
END(has_fragment.cold)

FUNCTION(returns_to_unmapped)
	movq $0x4141, (%rsp)
	ret
END(returns_to_unmapped)

	.section .note.GNU-stack, "", @progbits
