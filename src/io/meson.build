sources += files(
  'escape.c',
  'json_stream.c',
  'json_writer.c',
  'number.c',
  'output.c',
  'temporary_file.c',
  'text_file.c',
)
