# Completion for dwlint(1). Options, rules and excuses come from the program itself.
# shellcheck shell=bash

_dwlint() {
    local program=$1 word=${COMP_WORDS[COMP_CWORD]} option=${COMP_WORDS[COMP_CWORD - 1]} words
    # bash splits --option=value into three words.
    if [[ $word == = ]]; then
        word=
    elif [[ $option == = ]]; then
        option=${COMP_WORDS[COMP_CWORD - 2]}
    fi

    COMPREPLY=()
    case $option in
    --select | --ignore | --enable | --error | --warning | --note | --explain)
        words=$("$program" --no-config --list-rules 2>/dev/null | cut -d' ' -f1)
        if [[ $option == --explain ]]; then
            words+=" $("$program" --no-config --list-rules --format=json 2>/dev/null | sed -nE 's/.*"id": *"([a-z0-9-]+)".*/\1/p')"
        fi
        mapfile -t COMPREPLY < <(compgen -P "${word%"${word##*,}"}" -W "$words" -- "${word##*,}")
        return
        ;;
    --debug-dir | --sysroot)
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -d -- "$word")
        return
        ;;
    --format) words='text markdown html json sarif github gitlab junit folded' ;;
    --report)
        compopt -o nospace 2>/dev/null
        words='text: markdown: html: json: sarif: github: gitlab: junit: folded:'
        ;;
    --fail-on) words='error warning note never' ;;
    --color) words='auto always never' ;;
    --min-coverage | --max-drop)
        compopt -o nospace 2>/dev/null
        words='debug_info= unwind= lines= calls= cfi_verified= explained= runtime_unwind= frame_pointer= variables= parameters= inlined='
        ;;
    --at | --pid | --jobs | -j) words= ;;
    *)
        if [[ $word != -* ]]; then
            compopt -o default 2>/dev/null
            return
        fi
        words=$("$program" --help 2>/dev/null | sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p')
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -F _dwlint dwlint
