sources += files(
  'aranges.c',
  'calls.c',
  'emit.c',
  'findings.c',
  'lines.c',
  'lint.c',
  'overlaps.c',
  'scopes.c',
  'sources.c',
  'structure.c',
  'symbols.c',
  'table.c',
  'units.c',
)
subdir('files')
subdir('unwind')
subdir('code')
