sources += files(
  'debug_open.c',
  'demangle.c',
  'functions.c',
  'layout.c',
  'line_tables.c',
  'liveness.c',
  'model.c',
  'naming.c',
  'scopes.c',
  'source.c',
  'stubs.c',
  'unit.c',
  'units_scan.c',
)
subdir('unwind')
subdir('code')
subdir('core')
