# Each layer includes only the layers before it.
sources = []
subdir('base')
subdir('io')
subdir('findings')
subdir('arch')
subdir('elf')
subdir('ir')
subdir('input')
subdir('dwarf')
subdir('toolchain')
subdir('model')
subdir('flow')
subdir('process')
subdir('profile')
subdir('query')
subdir('rules')
subdir('repair')
subdir('gate')
subdir('report')
subdir('cli')

headers = include_directories('../include')

layers = declare_dependency(
  link_with: static_library('layers', sources,
    include_directories: headers, dependencies: libraries, c_args: strict_warnings,
    gnu_symbol_visibility: 'hidden'),
  include_directories: headers,
  dependencies: libraries,
)

dwlint = executable('dwlint', 'cli/main.c', dependencies: layers, c_args: strict_warnings, install: true)
