#include "variants.h"

#define ENTER(size) stp x29, x30, [sp, -size]!; .cfi_def_cfa_offset size; .cfi_offset x29, -size; .cfi_offset x30, 8 - size
#define LEAVE(size) ldp x29, x30, [sp], size; .cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30

FUNCTION(callee)
	ret
END(callee)

FUNCTION(__gxx_personality_v0)
	ret
END(__gxx_personality_v0)

FUNCTION(two_epilogues)
	ENTER(32)
	cbnz x0, 1f
	.cfi_remember_state
	LEAVE(32)
	ret
1:	GOOD(.cfi_restore_state)
FAULT(wrong_at_call, two_epilogues)
	bl callee
	LEAVE(32)
	ret
END(two_epilogues)

FUNCTION(link_register)
	str x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	GOOD(.cfi_offset x30, -16)
FAULT(wrong_at_call, link_register)
	bl callee
	ldr x30, [sp], 16
	.cfi_def_cfa_offset 0
	.cfi_restore x30
	ret
END(link_register)

FUNCTION(swapped_pair)
	ENTER(32)
	stp x19, x20, [sp, 16]
	.cfi_offset x19, EITHER(-16, -8)
	.cfi_offset x20, EITHER(-8, -16)
FAULT(wrong_save, swapped_pair)
	bl callee
	ldp x19, x20, [sp, 16]
	.cfi_restore x19
	.cfi_restore x20
	LEAVE(32)
	ret
END(swapped_pair)

FUNCTION(vector_save)
	ENTER(32)
	str d8, [sp, 16]
	GOOD(.cfi_offset d8, -16)
	fmov d8, d0
FAULT(wrong_save, vector_save)
	bl callee
	ldr d8, [sp, 16]
	.cfi_restore d8
	LEAVE(32)
	ret
END(vector_save)

FUNCTION(large_frame)
	mov x12, 0x2340
	movk x12, 1, lsl 16
	sub sp, sp, x12
	.cfi_def_cfa_offset EITHER(0x12340, 0x2340)
FAULT(wrong_between_calls, large_frame)
	cbz x0, 1f
	str xzr, [sp]
1:	add sp, sp, x12
	.cfi_def_cfa_offset 0
	ret
END(large_frame)

FUNCTION(probe_loop)
	sub x12, sp, 0x40, lsl 12
	GOOD(.cfi_def_cfa x12, 0x40000)
FAULT(unknown_base, probe_loop)
1:	sub sp, sp, 0x10, lsl 12
	cmp sp, x12
	str xzr, [sp]
	b.ne 1b
	.cfi_def_cfa sp, 0x40000
	add sp, sp, 0x40, lsl 12
	.cfi_def_cfa_offset 0
	ret
END(probe_loop)

FUNCTION(realigned)
	ENTER(16)
	mov x29, sp
	GOOD(.cfi_def_cfa_register x29)
	and sp, x29, -64
FAULT(unknown_base, realigned)
	bl callee
	mov sp, x29
	LEAVE(16)
	ret
END(realigned)

FUNCTION(signed_return)
	hint 25 /* paciasp */
	GOOD(.cfi_negate_ra_state)
	ENTER(16)
FAULT(wrong_at_call, signed_return)
	bl callee
	LEAVE(16)
	hint 29 /* autiasp */
	GOOD(.cfi_negate_ra_state)
	ret
END(signed_return)

FUNCTION(return_address_in_register)
	mov x15, x30
	.cfi_register x30, EITHER(x15, x14)
FAULT(wrong_at_call, return_address_in_register)
	bl callee
	ret x15
END(return_address_in_register)

FUNCTION(jump_table)
	ENTER(16)
	adrp x1, 4f
	add x1, x1, :lo12:4f
	ldrb w0, [x1, x0]
	adr x1, 1f
	add x0, x1, w0, sxtb 2
	br x0
1:	.cfi_remember_state
2:	LEAVE(16)
	ret
3:	GOOD(.cfi_restore_state)
FAULT(wrong_at_call, jump_table)
	bl callee
	b 2b
	.pushsection .rodata
4:	.byte 0, (3b - 1b) / 4
	.popsection
END(jump_table)

FUNCTION(landing_pad)
	CLEANUP(landing_pad, 1f, 2f, 3f)
	ENTER(16)
1:	bl callee
2:	.cfi_remember_state
	LEAVE(16)
	ret
3:	GOOD(.cfi_restore_state)
FAULT(wrong_at_call, landing_pad)
	bl callee
	brk 1
END(landing_pad)

/* A first row that describes the push ahead of time is wrong at that one instruction. */
FRAGMENT(outlined)
#if BAD
	.cfi_def_cfa_offset 16
	.cfi_offset x30, -16
#endif
FAULT(wrong_between_calls, outlined)
	str x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x30, -16
	bl callee
	ldr x30, [sp], 16
	.cfi_def_cfa_offset 0
	.cfi_restore x30
	ret
END(outlined)

/* The remaining functions are correct in both variants. */

FUNCTION(scalable_frame)
	.inst 0x043f57ff /* addvl sp, sp, -1 */
	.cfi_escape 0x0f, 8, 0x8f, 0, 0x92, 46, 0, 0x38, 0x1e, 0x22
	.inst 0x043f503f /* addvl sp, sp, 1 */
	.cfi_def_cfa sp, 0
	ret
END(scalable_frame)

FUNCTION(unverified_vector_list)
	sub sp, sp, 16
	.cfi_def_cfa_offset 16
	st1 {v8.8b, v9.8b}, [sp]
	.cfi_offset d8, -16
	.cfi_offset d9, -8
	movi d8, 0
	ld1 {v8.8b, v9.8b}, [sp], 16
	.cfi_def_cfa_offset 0
	ret
END(unverified_vector_list)
