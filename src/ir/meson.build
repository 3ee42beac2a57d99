sources += files(
  'bitcode.c',
  'disassembler.c',
  'library.c',
  'module.c',
  'reader.c',
)
