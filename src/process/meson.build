sources += files(
  'core_file.c',
  'elf64.c',
  'jit.c',
  'module_search.c',
  'modules.c',
  'notes.c',
  'process.c',
  'sighting.c',
  'stack.c',
  'stack_machine.c',
  'step.c',
)
