unit_tests += {'archive': files('test_archive.c')}
