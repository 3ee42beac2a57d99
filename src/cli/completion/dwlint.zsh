#compdef dwlint

local program=$words[1]

_dwlint_rules() {
  local -a rules
  rules=(${(f)"$($program --no-config --list-rules 2>/dev/null | sed -E 's/ +[a-z]+ +/:/')"})
  compset -P '*,'
  _describe rule rules -qS,
}

_dwlint_ids() {
  local -a excuses
  excuses=(${(f)"$($program --no-config --list-rules --format=json 2>/dev/null | sed -nE 's/.*"id": *"([a-z0-9-]+)".*/\1/p')"})
  _alternative 'rules:rule:_dwlint_rules' 'excuses:excuse:{compset -P "*,"; compadd -qS, -a excuses}'
}

_dwlint_report() {
  if compset -P 1 '*:'; then
    _files
  else
    compadd -S: text markdown html json sarif github gitlab junit folded
  fi
}

_arguments -s -S \
  '*--select=[run only these rules]:rules:_dwlint_rules' \
  '*--ignore=[disable these rules]:rules:_dwlint_rules' \
  '*--enable=[enable rules that are off by default]:rules:_dwlint_rules' \
  '*--error=[make these rules errors]:rules:_dwlint_rules' \
  '*--warning=[make these rules warnings]:rules:_dwlint_rules' \
  '*--note=[make these rules notes]:rules:_dwlint_rules' \
  '--list-rules[print the rule table]' \
  '--explain=[describe a rule or an excuse]:id:_dwlint_ids' \
  '--fail-on=[lowest severity that fails]:severity:(error warning note never)' \
  '*--min-coverage=[fail if a coverage metric is lower]:metric:{compadd -S= debug_info unwind lines calls cfi_verified explained runtime_unwind frame_pointer variables parameters inlined}' \
  '--baseline=[fail only on regressions against this baseline]:file:_files' \
  '--no-baseline[ignore the baseline of the configuration]' \
  '--write-baseline=[record the findings]:file:_files' \
  '--format=[format of the report]:format:(text markdown html json sarif github gitlab junit folded)' \
  '*--compare=[fail only on regressions against this build]:old build:_files' \
  '*--max-drop=[maximum drop of a metric]:metric:{compadd -S= debug_info unwind lines calls cfi_verified explained runtime_unwind frame_pointer variables parameters inlined}' \
  '(-o --output)'{-o+,--output=}'[write the report to a file]:file:_files' \
  '*--report=[also write this report]:FORMAT\:FILE:_dwlint_report' \
  '(-q --quiet)'{-q,--quiet}'[omit notes and metrics]' \
  '(--fix-diff)--fix[repair the unwind tables of linked files in place]' \
  '(--fix-diff)--fix-output=[write the repaired copy of one input to a file]:file:_files' \
  '(--fix --fix-output)--fix-diff[print a patch that adds CFI to assembly sources]' \
  '--all[list every finding]' \
  '--show-code[show the instructions and rows of each finding]' \
  '--by-unit[show the metrics of each unit]' \
  '--color=[colorize the output]:when:(auto always never)' \
  '--at=[show the entries of every table for an address]:address or symbol: ' \
  '*--pid=[check a running process]:process id:_pids' \
  '--debug-file=[read the debug information from a file]:file:_files' \
  '*--debug-dir=[also search this directory for debug files]:directory:_directories' \
  '--dependencies[also check the libraries that the inputs load]' \
  '--sysroot=[find libraries in this directory]:directory:_directories' \
  '--self-contained[read debug files only from the inputs and --debug-dir]' \
  '--debuginfod[query the servers in DEBUGINFOD_URLS]' \
  '*--source-map=[map a source path prefix]:FROM=TO: ' \
  '*--jit-map=[name generated code from a perf map or a jitdump file]:file:_files' \
  '--libllvm=[read LLVM IR with this library]:file:_files' \
  '--config=[read this file instead of dwlint.ini]:file:_files' \
  '--no-config[read no configuration file]' \
  '(-j --jobs)'{-j+,--jobs=}'[number of threads]:threads: ' \
  '(- *)'{-h,--help}'[print help]' \
  '(- *)--version[print the version]' \
  '*:file:_files'
