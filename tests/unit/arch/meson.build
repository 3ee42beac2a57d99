unit_tests += {
  'arch-branch-table': files('test_branch_table.c'),
  'arch-descriptors': files('test_descriptors.c'),
  'arch-x86': files('test_x86.c'),
  'relocation': files('test_relocation.c'),
}

# For the end-to-end tests.
test_aids += executable('dump-code', 'dump_code.c', dependencies: layers)
test_aids += executable('dump-arm', 'dump_arm.c', dependencies: layers)
test_aids += executable('dump-x86', 'dump_x86.c', dependencies: layers)
test_aids += executable('dump-flow', 'dump_flow.c', dependencies: layers)
