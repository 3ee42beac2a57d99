sources += files(
  'describe.c',
  'evidence.c',
  'evidence_dwarf.c',
  'evidence_rows.c',
  'exidx_text.c',
  'libdw.c',
  'lookup.c',
  'variable_coverage.c',
  'variables.c',
)
