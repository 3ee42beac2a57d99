unit_tests += {
  'glob-index': files('test_glob_index.c'),
  'identity': files('test_identity.c'),
}
