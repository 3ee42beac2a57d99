unit_tests += {
  'naming': files('test_naming.c'),
  'routines': files('test_routines.c'),
}
