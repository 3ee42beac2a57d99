sources += files(
  'jit_names.c',
  'mapped_files.c',
  'perf_header.c',
  'reader.c',
  'record_queue.c',
  'record_stream.c',
  'sample_parser.c',
  'stack_extents.c',
  'summary.c',
  'task_table.c',
)
