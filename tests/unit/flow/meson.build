unit_tests += {
  'flow-analysis': files('test_analysis.c', 'fixture.c'),
  'flow-disassembly': files('test_disassembly.c', 'fixture.c'),
  'flow-row-check': files('test_row_check.c', 'fixture.c'),
  'flow-state': files('test_state.c', 'fixture.c'),
  'flow-summaries': files('test_summaries.c', 'fixture.c'),
  'flow-worklist': files('test_worklist.c'),
}
