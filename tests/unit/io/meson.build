unit_tests += {
  'escape': files('test_escape.c'),
}
