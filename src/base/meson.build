sources += files(
  'arena.c',
  'child.c',
  'demangle.c',
  'memory.c',
  'parallel.c',
  'range.c',
  'sort.c',
  'watchdog.c',
)
