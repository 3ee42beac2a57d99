sources += files(
  'assembler.c',
  'base_types.c',
  'intrinsics.c',
  'languages.c',
  'naming.c',
  'producers.c',
  'remedies.c',
  'routines.c',
  'signatures.c',
)
