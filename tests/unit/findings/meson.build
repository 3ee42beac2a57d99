unit_tests += {
  'sink': files('test_sink.c'),
}
