sources += files(
  'aarch64.c',
  'arch.c',
  'arm.c',
  'ppc64.c',
  'riscv.c',
  's390x.c',
  'x86.c',
  'x86_apx.c',
  'x86_fast.c',
)
