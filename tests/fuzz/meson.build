# libFuzzer targets. They link only in the build that ./run sets up.

# A reader's target mutates these sections of a valid file, which dwlint then checks as a whole.
reader_sections = {
  'units': '.debug_info .debug_types .debug_info.dwo .debug_types.dwo',
  'abbreviations': '.debug_abbrev .debug_abbrev.dwo',
  'strings': '.debug_str .debug_line_str .debug_str_offsets .debug_addr .debug_str_offsets.dwo .symtab .strtab',
  'ranges': '.debug_ranges .debug_rnglists .debug_rnglists.dwo',
  'locations': '.debug_loc .debug_loclists .debug_loc.dwo .debug_loclists.dwo',
  'macros': '.debug_macro .debug_macinfo .debug_macro.dwo .debug_macinfo.dwo',
  'stream': '.debug_info .debug_abbrev .debug_line',
  'aranges': '.debug_aranges',
  'lines': '.debug_line .debug_line.dwo',
  'indexes': '.debug_names .gdb_index .debug_pubnames .debug_pubtypes .debug_gnu_pubnames .debug_cu_index .debug_tu_index',
  'frames': '.eh_frame .eh_frame_hdr .debug_frame',
  'ehabi': '.ARM.exidx .ARM.extab',
  'sframe': '.sframe',
  'lsda': '.gcc_except_table',
  'code': '.text .plt .rodata',
  'relocations': '.rela.text .rel.text .rela.eh_frame .rela.debug_info .rel.debug_info .rela.debug_line',
}

fuzzers = {
  'file': [files('fuzz_file.c', 'check_bytes.c'), []],
  'package': [files('fuzz_file.c', 'check_bytes.c'), []],
  'ir': [files('fuzz_file.c', 'check_bytes.c'), []],
  'core': [files('fuzz_core.c', 'fuzz_file.c', 'check_bytes.c'), []],
  'profile': [files('fuzz_file.c', 'check_bytes.c'), []],
  'fix': [files('fuzz_fix.c'), []],
  'baseline': [files('fuzz_baseline.c'), []],
  'perf-map': [files('fuzz_jit_map.c'), ['-DIS_JITDUMP=0']],
  'jitdump': [files('fuzz_jit_map.c'), ['-DIS_JITDUMP=1']],
  'instructions': [files('fuzz_instructions.c'), []],
}
foreach name, sections : reader_sections
  defines = ['-DSECTIONS=" @0@ "'.format(sections), '-DCOMPRESSES_DEBUG_INFO=@0@'.format(name == 'stream')]
  fuzzers += {name: [files('fuzz_sections.c', 'check_bytes.c'), defines]}
endforeach

fuzz_targets = []
foreach name, parts : fuzzers
  fuzz_targets += executable('fuzz-' + name, parts[0],
    c_args: parts[1], link_args: '-fsanitize=fuzzer', dependencies: layers, build_by_default: false)
endforeach
alias_target('fuzzers', fuzz_targets)
