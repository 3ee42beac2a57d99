sources += files(
  'adopt.c',
  'appended.c',
  'code.c',
  'contents.c',
  'debug_section.c',
  'format.c',
  'headers.c',
  'image.c',
  'inflate.c',
  'object.c',
  'open.c',
  'records.c',
)
