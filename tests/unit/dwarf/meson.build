unit_tests += {'dwarf-readers': files('readers.c')}
unit_tests += {'line-keys': files('line_keys.c'), 'pieces': files('pieces.c')}
unit_tests += {'location-lists': files('location_lists.c'), 'operations': files('operations.c')}
unit_tests += {'scan-fast-paths': files('scan_fast_paths.c')}

# The end-to-end tests run this on binaries that they build.
test_aids += executable('compare-with-libdw', 'compare_with_libdw.c', dependencies: [layers, cmocka])
