sources += files(
  'coverage.c',
  'demangling.c',
  'excuse.c',
  'finding.c',
  'metric_details.c',
  'sink.c',
  'table.c',
)
