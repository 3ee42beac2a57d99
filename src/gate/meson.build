sources += files(
  'baseline.c',
  'baseline_read.c',
  'baseline_write.c',
  'comparison.c',
  'drops.c',
  'exceptions.c',
  'gate.c',
  'identity.c',
  'profile.c',
  'profile_json.c',
  'result.c',
  'selection.c',
)
