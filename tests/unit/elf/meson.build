unit_tests += {
  'changing': files('test_file_modification.c'),
  'elf_reader': files('test_reader.c'),
}
