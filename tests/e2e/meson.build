pytest = find_program('pytest-3', 'pytest', required: false)
if pytest.found()
  test('e2e', pytest,
    args: ['-q', '-n', 'auto', '-p', 'no:cacheprovider', meson.current_source_dir()],
    env: {'DWLINT': dwlint.full_path(), 'PYTHONDONTWRITEBYTECODE': '1'},
    depends: [dwlint, test_aids], suite: 'e2e', is_parallel: false, timeout: 3000,
  )
endif
