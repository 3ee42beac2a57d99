sources += files(
  'check.c',
  'check_cores.c',
  'check_file.c',
  'config.c',
  'help.c',
  'ini_reader.c',
  'old_build.c',
  'option_table.c',
  'options.c',
  'progress.c',
  'reports.c',
  'settings.c',
)
subdir('completion')
