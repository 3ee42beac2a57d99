#!/bin/sh
# pacibsp (hint 27) without .cfi_b_key_frame: the CIE lacks "B", so libgcc authenticates with key A.
# expect: cfi-wrong-at-call in tramp
# needs: aarch64-linux-gnu-gcc
cat > main.c <<'E'
#include <stdio.h>
#include <unwind.h>
void tramp(void (*)(void));
static int n;
static _Unwind_Reason_Code count(struct _Unwind_Context *c, void *a) { return ++n > 50 ? _URC_END_OF_STACK : _URC_NO_REASON; }
static void trace(void) { _Unwind_Backtrace(count, 0); }
int main(void) { tramp(trace); printf("%d frames\n", n); return 0; }
E
cat > tramp.s <<'E'
.text
.globl tramp
.type tramp,%function
tramp:
.cfi_startproc
hint #27
.cfi_negate_ra_state
stp x29,x30,[sp,#-16]!
.cfi_def_cfa_offset 16
.cfi_offset x29,-16
.cfi_offset x30,-8
blr x0
ldp x29,x30,[sp],#16
.cfi_restore x29
.cfi_restore x30
.cfi_def_cfa_offset 0
hint #31
.cfi_negate_ra_state
ret
.cfi_endproc
.size tramp,.-tramp
.section .note.GNU-stack,"",%progbits
E
[ "$BAD" = 1 ] || sed -i '/cfi_startproc/a .cfi_b_key_frame' tramp.s
aarch64-linux-gnu-gcc -g -O1 -funwind-tables main.c tramp.s -o out
