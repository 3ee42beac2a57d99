cmocka = dependency('cmocka', required: false)
if not cmocka.found()
  subdir_done()
endif

# A test's name, and its sources.
unit_tests = {}
subdir('base')
subdir('elf')
subdir('input')
subdir('dwarf')
subdir('frame')
subdir('toolchain')
subdir('arch')
subdir('flow')
subdir('io')
subdir('findings')
subdir('gate')
subdir('report')

foreach name, test_sources : unit_tests
  test(name, executable('test-' + name, test_sources, dependencies: [layers, cmocka], build_by_default: false),
    suite: 'unit', timeout: 300)
endforeach
