"""scripts/check_layout.py detects each kind of layering violation."""

import json
import shutil
import subprocess
import sys

import pytest
from harness import ROOT, run_shell

VALID_TREE = {
    "src/meson.build": "subdir('low')\nsubdir('high')\n",
    "include/low/low.h": "#pragma once\ntypedef struct {\n    int x;\n} Low;\nint low(void);\n",
    "include/high/high.h": "#pragma once\nint high(void);\n",
    "src/low/inner.h": "#pragma once\n",
    "src/low/low.c": '#include "low/low.h"\nint low(void) { return 1; }\n',
    "src/high/high.c": '#include "low/low.h"\nint high(void) { return low(); }\n',
}


@pytest.mark.parametrize("path, addition, expected_error", [
    ("src/low/low.c", "", None),
    ("src/low/low.c", '#include "high/high.h"\n', "belongs to a higher layer"),
    ("src/high/high.c", '#include "../low/inner.h"\n', "private to another layer"),
    ("include/high/high.h", "long low(void);\n", "do not compile together"),
    ("include/high/high.h", "typedef struct {\n    int y;\n} Low;\n", "type Low is defined in both"),
    ("src/high/high.c", "enum { EM_ARM };\n", "tests for EM_ARM"),
    ("src/low/low.c", "int high(void);\nint up(void) { return high(); }\n", "dependency cycle"),
])
def test_layout_violation_is_reported(tmp_path, path, addition, expected_error):
    for name, text in {**VALID_TREE, path: VALID_TREE[path] + addition}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    commands = [{"directory": str(tmp_path), "file": f"src/{name}/{name}.c", "output": f"{name}.o",
                 "command": f"cc -Iinclude -c src/{name}/{name}.c"} for name in ("low", "high")]
    run_shell("\n".join(command["command"] for command in commands), tmp_path)
    (tmp_path / "compile_commands.json").write_text(json.dumps(commands))
    (tmp_path / "scripts").mkdir()
    script = shutil.copy(ROOT / "scripts/check_layout.py", tmp_path / "scripts")

    result = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True)
    assert result.returncode == bool(expected_error)
    assert expected_error in result.stderr if expected_error else result.stderr == ""
