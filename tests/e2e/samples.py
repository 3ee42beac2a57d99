"""Shell commands that the tests of input handling share."""

from harness import TESTDATA, require_tools, run_shell

INPUTS = TESTDATA / "inputs"

FUNCTIONS = f"""
INPUTS='{INPUTS}'
program() {{ output=$1; shift; gcc -g -Wl,--build-id "$@" "$INPUTS/main.c" "$INPUTS/victim.c" -o "$output"; }}
split() {{
  mkdir -p "$(dirname "$2")"
  objcopy --only-keep-debug "$1" "$2"
  objcopy --strip-all --add-gnu-debuglink="$2" "$1"
}}
build_id() {{ readelf -n "$1" 2>/dev/null | sed -n 's/.*Build ID: //p'; }}
id_path() {{ build_id "$1" | sed 's|..|.build-id/&/|; s|$|.debug|'; }}
"""


def build_sample(script, directory):
    """Run a script that may use `program OUT FLAG...`, `split BINARY DEBUG_FILE`, `build_id` and `id_path`."""
    require_tools("gcc", "objcopy")
    return run_shell(FUNCTIONS + script, directory)
