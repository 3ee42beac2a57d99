unit_tests += {
  'cursor': files('cursor.c'),
  'demangle': files('demangle.c'),
  'parallel': files('parallel.c'),
  'ranges': files('ranges.c'),
}
