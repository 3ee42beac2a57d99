"""Disassembly of a binary by llvm-objdump and by dwlint."""

import re
import subprocess
from dataclasses import dataclass

from harness import DWLINT, require_tools, run_shell

DUMP_CODE = DWLINT.parents[1] / "tests/unit/arch/dump-code"
CFI_RULES = "--select=cfi-wrong-*,cfi-unknown-base,frame-conflict,frame-malformed"
APX = "-march=diamondrapids -mapx-features=egpr,push2pop2,ppx,ndd,ccmp,nf,cf,zu"


@dataclass
class Instruction:
    address: int
    function: str
    is_entry: bool
    mnemonic: str
    operands: str


def disassemble(path, options=""):
    require_tools("llvm-objdump-22")
    function, start = None, None
    for line in run_shell(f"llvm-objdump-22 -d --no-show-raw-insn {options} '{path}'", ".").splitlines():
        if label := re.fullmatch(r"([0-9a-f]+) <(.*)>:", line):
            start, function = int(label[1], 16), label[2]
        elif match := re.match(r" *([0-9a-f]+): *\t(\S+)\s*(.*)", line):
            address = int(match[1], 16)
            yield Instruction(address, function, address == start, match[2], match[3])


def run_dump_code(mode, path):
    """Return the output of tests/unit/arch/dump_code.c in `mode`."""
    require_tools(DUMP_CODE)
    result = subprocess.run([DUMP_CODE, mode, path], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def dump_code(mode, path):
    """Map each address in the output of run_dump_code to the other fields of its line."""
    return {int(address, 16): words for address, *words in map(str.split, run_dump_code(mode, path).splitlines())}
