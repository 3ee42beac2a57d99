unit_tests += {
  'frame-entries': files('test_entries.c'),
  'frame-rows': files('test_rows.c'),
  'frame-search': files('test_search.c'),
  'frame-lsda': files('test_lsda.c'),
  'frame-libdw': files('test_libdw.c'),
  'frame-expression': files('test_expression.c'),
}
