unit_tests += {
  'paths': files('test_paths.c'),
}
