#include "variants.h"

#define PUSH(reg) push %reg; .cfi_adjust_cfa_offset 8; .cfi_rel_offset reg, 0
#define POP(reg) pop %reg; .cfi_adjust_cfa_offset -8; .cfi_restore reg
#define GROW(size) sub $size, %rsp; .cfi_adjust_cfa_offset size
#define SHRINK(size) add $size, %rsp; .cfi_adjust_cfa_offset -size

FUNCTION(callee)
	ret
END(callee)

FUNCTION(__gxx_personality_v0)
	ret
END(__gxx_personality_v0)

FUNCTION(two_epilogues)
	GROW(24)
	test %edi, %edi
	jnz 1f
	.cfi_remember_state
	SHRINK(24)
	ret
1:	GOOD(.cfi_restore_state)
FAULT(wrong_at_call, two_epilogues)
	call callee
	SHRINK(24)
	ret
END(two_epilogues)

FUNCTION(shrink_wrapped)
	test %edi, %edi
	jz 1f
	PUSH(rbx)
	mov %edi, %ebx
	call callee
	pop %rbx
	.cfi_adjust_cfa_offset -8
	GOOD(.cfi_restore rbx)
FAULT(wrong_between_calls, shrink_wrapped)
1:	jmp callee
END(shrink_wrapped)

/* A late save rule is correct as long as the register is unmodified. */
FUNCTION(late_save)
	push %rbx
	.cfi_adjust_cfa_offset 8
	call callee
	GOOD(.cfi_offset rbx, -16)
	xor %ebx, %ebx
FAULT(wrong_save, late_save)
	call callee
	.cfi_offset rbx, -16
	POP(rbx)
	ret
END(late_save)

FUNCTION(red_zone)
	mov %rbx, -24(%rsp)
	.cfi_offset rbx, EITHER(-32, -24)
FAULT(wrong_between_calls, red_zone)
	xor %ebx, %ebx
	mov -24(%rsp), %rbx
	ret
END(red_zone)

/* The code after the first call has a different frame, and is reached by a jump. */
FUNCTION(never_returns)
	test %edi, %edi
	jz 1f
	GROW(8)
	call *%rsi
	.p2align 4
1:	.cfi_def_cfa_offset 8
	sub $24, %rsp
	.cfi_def_cfa_offset EITHER(32, 24)
FAULT(wrong_at_call, never_returns)
	call callee
END(never_returns)

FUNCTION(early_pop)
	GROW(8)
	call callee
	.cfi_def_cfa_offset EITHER(16, 8)
FAULT(wrong_between_calls, early_pop)
	add $8, %rsp
	.cfi_def_cfa_offset 8
	ret
END(early_pop)

FUNCTION(jump_table)
	GROW(8)
	lea 4f(%rip), %rdx
	movslq (%rdx, %rdi, 4), %rax
	add %rdx, %rax
	jmp *%rax
1:	.cfi_remember_state
2:	SHRINK(8)
	ret
3:	GOOD(.cfi_restore_state)
FAULT(wrong_at_call, jump_table)
	call callee
	jmp 2b
	.pushsection .rodata
4:	.long 1b - 4b, 3b - 4b
	.popsection
END(jump_table)

FUNCTION(landing_pad)
	CLEANUP(landing_pad, 1f, 2f, 3f)
	PUSH(rbx)
	push $0
	.cfi_adjust_cfa_offset 8
	push $0
	.cfi_adjust_cfa_offset 8
	GOOD(.cfi_escape 0x2e, 16) /* DW_CFA_GNU_args_size */
1:	call callee
2:	SHRINK(16)
	.cfi_remember_state
	POP(rbx)
	ret
3:	.cfi_restore_state
FAULT(wrong_at_call, landing_pad)
	call callee
	ud2
END(landing_pad)

FUNCTION(hot)
	PUSH(rbx)
	test %edi, %edi
	jz hot.cold
.Lrejoin:
	POP(rbx)
	ret
END(hot)

	int3	/* a jump to the end of its function would be one that is never taken */
FRAGMENT(hot.cold)
	GOOD(.cfi_def_cfa_offset 16; .cfi_offset rbx, -16)
FAULT(wrong_at_call, hot.cold)
	call callee
	jmp .Lrejoin
END(hot.cold)

FUNCTION(padded)
	GROW(24)
	test %edi, %edi
	jz .Lpadded_call
	SHRINK(24)
	ret
END(padded)

/* The nop only keeps the landing pad from offset 0. */
FRAGMENT(padded.cold)
	CLEANUP(padded.cold, .Lpadded_call, 2f, 1f)
	nop
	.cfi_def_cfa_offset EITHER(32, 40)
FAULT(wrong_at_call, padded.cold)
1:	call callee
	.cfi_def_cfa_offset 32
.Lpadded_call:
	call callee
2:
END(padded.cold)

FUNCTION(variable_frame)
	PUSH(rbp)
	mov %rsp, %rbp
	GOOD(.cfi_def_cfa_register rbp)
	sub %rdi, %rsp
FAULT(unknown_base, variable_frame)
	call callee
	leave
	.cfi_def_cfa rsp, 8
	ret
END(variable_frame)

/* The CFA is stored in a slot of the realigned frame. */
FUNCTION(realigned)
	mov %rsp, %rax
	.cfi_def_cfa_register rax
	sub $64, %rsp
	and $-64, %rsp
	mov %rax, 40(%rsp)
	.cfi_escape 0x0f, 5, 0x77, 40, 0x06, 0x23, EITHER(8, 16)
FAULT(wrong_at_call, realigned)
	call callee
	mov 40(%rsp), %rsp
	.cfi_def_cfa rsp, 8
	ret
END(realigned)

FUNCTION(probe_loop)
	lea -0x8000(%rsp), %r11
	GOOD(.cfi_def_cfa r11, 0x8008)
FAULT(unknown_base, probe_loop)
1:	sub $0x1000, %rsp
	orq $0, (%rsp)
	cmp %r11, %rsp
	jne 1b
	.cfi_def_cfa rsp, 0x8008
	call callee
	SHRINK(0x8000)
	ret
END(probe_loop)

FUNCTION(probe_call)
	mov $0x8008, %eax
	call callee
	sub %rax, %rsp
	.cfi_def_cfa_offset EITHER(0x8010, 0x8008)
FAULT(wrong_at_call, probe_call)
	call callee
	add $0x8008, %rsp
	.cfi_def_cfa_offset 8
	ret
END(probe_call)

FUNCTION(return_address_in_register)
	pop %rdi
	.cfi_def_cfa_offset 0
	.cfi_register rip, EITHER(rdi, rsi)
FAULT(wrong_between_calls, return_address_in_register)
	syscall
	push %rdi
	.cfi_def_cfa_offset 8
	.cfi_offset rip, -8
	ret
END(return_address_in_register)

/* A return with a balanced stack shows that this code is entered by a call. */
FUNCTION(wrong_from_the_start)
	.cfi_def_cfa_offset EITHER(8, 24)
	GROW(8)
FAULT(wrong_at_call, wrong_from_the_start)
	call callee
	SHRINK(8)
	ret
END(wrong_from_the_start)

FUNCTION(uneven_paths)
	GROW(8)
	test %edi, %edi
	jz 1f
	GOOD(.cfi_remember_state)
	GROW(16)
	GOOD(add $16, %rsp; .cfi_restore_state)
FAULT(wrong_at_call, uneven_paths)
1:	call callee
END(uneven_paths)

FUNCTION(get_pc)
	call 1f
1:	GOOD(.cfi_adjust_cfa_offset 8)
FAULT(wrong_between_calls, get_pc)
	pop %rax
	.cfi_def_cfa_offset 8
	ret
END(get_pc)

/* The remaining functions are correct in both variants. */

/* Its caller pushed two words, as the PLT does for the dynamic linker. */
FRAGMENT(unverified_entry_with_a_frame)
	.cfi_adjust_cfa_offset 16
	call callee
	SHRINK(16)
	jmp *%rax
END(unverified_entry_with_a_frame)

FUNCTION(thread_start)
	test %edi, %edi
	js 1f
	.cfi_remember_state
	.cfi_undefined rip
	pop %rax
	call *%rax
	mov $60, %eax
	syscall
1:	.cfi_restore_state
	ret
END(thread_start)

FUNCTION(unverified_unsaved_register)
	GROW(8)
	xor %ebx, %ebx
	call callee
END(unverified_unsaved_register)

FUNCTION(unverified_retpoline)
	call 2f
1:	pause
	lfence
	jmp 1b
2:	.cfi_def_cfa_offset 16
	lea 8(%rsp), %rsp
	ret
END(unverified_retpoline)

FUNCTION(unverified_signal_frame)
	.cfi_signal_frame
	.cfi_def_cfa rsp, 160
	ud2
END(unverified_signal_frame)

FUNCTION(unverified_longjmp)
	.cfi_def_cfa rdi, 0
	.cfi_offset rip, 56
	mov 48(%rdi), %rsp
	jmp *56(%rdi)
END(unverified_longjmp)
