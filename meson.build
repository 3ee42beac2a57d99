project('dwlint', 'c',
  version: '0.1.0',
  meson_version: '>=1.0.0',
  # Meson 1.0 knows C23 only by its draft name.
  default_options: ['c_std=gnu2x', 'buildtype=release', 'warning_level=2'],
)

cc = meson.get_compiler('c')
# clang builds the fuzz targets.
minimum_version = {'gcc': '16', 'clang': '22'}.get(cc.get_id(), '')
if minimum_version == '' or cc.version().version_compare('<' + minimum_version)
  error(('dwlint is written in C23 and requires GCC 16 or later, but the C compiler is @0@ @1@. ' +
         'Set CC to GCC 16 and use a new build directory.').format(cc.get_id(), cc.version()))
endif
add_project_arguments(
  '-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64', '-DDWLINT_VERSION="@0@"'.format(meson.project_version()),
  language: 'c',
)

strict_warnings = cc.get_supported_arguments(
  '-Wconversion', '-Wsign-conversion', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes',
  '-Wformat=2', '-Wundef', '-Wvla', '-Wwrite-strings', '-Wimplicit-fallthrough',
  '-Wduplicated-cond', '-Wlogical-op',
)

libelf = dependency('libelf')
libraries = [
  dependency('threads'),
  libelf,
  dependency('libdw'),
  dependency('libdeflate'),
  dependency('libisal'),
  dependency('libzstd'),
  dependency('liblzma'),
  dependency('jansson'),
  dependency('nettle'),
  # libarchive is loaded on demand: see src/input/libarchive.h.
  dependency('libarchive').partial_dependency(compile_args: true),
  # libdebuginfod is loaded on demand: linking it costs every run the start-up of libcurl and TLS.
  dependency('libdebuginfod').partial_dependency(compile_args: true),
  cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h'),
  # GCC may install a private libiberty.a, which does not match the system's header.
  cc.find_library('iberty', dirs: libelf.get_variable('libdir'), has_headers: 'libiberty/demangle.h', static: true),
]

subdir('src')
subdir('man')
subdir('tests')
