sources += files(
  'tables/aranges.c',
  'tables/derived_entry.c',
  'tables/frame_section.c',
  'tables/original_entry.c',
  'tables/region_repair.c',
  'tables/row_encoder.c',
  'tables/tables.c',
)
