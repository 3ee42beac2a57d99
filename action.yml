name: dwlint
description: Check the debug and unwind information of ELF files, with annotations and a job summary

inputs:
  paths:
    description: The files, directories or packages to check, one on each line
    required: true
  baseline:
    description: Fail only on what is worse than in this baseline
  compare:
    description: Fail only on what is worse than in this older build, with one path on each line
  fail-on:
    description: The lowest severity that fails the step (error, warning, note or never)
  options:
    description: Further options, one on each line, such as --min-coverage=calls=99
  sarif:
    description: Also write SARIF to this file
  tarball:
    description: The path of a tarball from scripts/make-tarball. Without it, dwlint is built on the runner

outputs:
  status:
    description: 0 if the gate passed, 1 if it failed, 2 if something could not be checked
    value: ${{ steps.gate.outputs.status }}

runs:
  using: composite
  steps:
    - id: gate
      shell: sh
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_COMPARE: ${{ inputs.compare }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_SARIF: ${{ inputs.sarif }}
        INPUT_TARBALL: ${{ inputs.tarball }}
