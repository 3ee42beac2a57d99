sources += files(
  'archive.c',
  'binary.c',
  'companions.c',
  'debug_file.c',
  'file_search.c',
  'inputs.c',
  'remote.c',
  'split.c',
  'supplement.c',
  'symbols.c',
)
