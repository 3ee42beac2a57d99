#!/bin/sh
# The signal-return trampoline has an ordinary FDE with no signal frame, so an unwind from a handler ends there.
# expect: cfi-signal-frame in restorer
cat > main.c <<'EOF'
#include <stdio.h>
#include <unistd.h>
#include <unwind.h>
#include <sys/syscall.h>
void restorer(void);
static _Unwind_Reason_Code count(struct _Unwind_Context *c, void *n) { return ++*(int *)n < 20 ? _URC_NO_REASON : _URC_END_OF_STACK; }
static void handler(int s) { int n = 0; _Unwind_Backtrace(count, &n); printf("%d frames\n", n); fflush(stdout); _exit(0); }
__attribute__((noinline)) void boom(void) { __builtin_trap(); }
int main(void)
{
  struct { void *handler; unsigned long flags; void *restorer; unsigned long mask; } a = { handler, 0x04000004, restorer, 0 };
  syscall(SYS_rt_sigaction, 4, &a, 0, 8);
  boom();
}
EOF
cat > v.S <<'EOF'
	.text
	.globl restorer
	.type restorer,@function
	.cfi_startproc
#if !BAD
	.cfi_signal_frame
	.cfi_escape 0x0f, 4, 0x77, 0xa0, 1, 6	/* CFA = saved rsp */
	.cfi_escape 0x10, 16, 3, 0x77, 0xa8, 1	/* rip */
	.cfi_escape 0x10, 6, 3, 0x77, 0xf8, 0	/* rbp */
#endif
	nop
restorer:
	mov $15,%rax
	syscall
	.cfi_endproc
	.size restorer,.-restorer
	.section .note.GNU-stack,"",@progbits
EOF
gcc -g -O1 -DBAD="$BAD" main.c v.S -o out
