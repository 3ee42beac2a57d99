"""The AArch64 decoder agrees with llvm-objdump."""

import random
import re

import pytest
from harness import require_tools, run_shell
from machine_code import disassemble, dump_code

LIBC = "/usr/aarch64-linux-gnu/lib/libc.so.6"
PRESERVED_REGISTERS = {f"x{number}" for number in range(19, 31)}
SAMPLE_VG = 1 << 18
CONTROL = re.compile(r"(b|bl|br|blr|bc?\..*|cbn?z|tbn?z|ret|brk|udf|svc|nop|<unknown>)$")
WRITES_NOTHING = re.compile(r"(st(?!l?x)|cm[pn]$|ccm|tst|prf|msr|dc$|ic$|cterm|aut|xpac|f?cmpe?$)")
WRITES_SECOND = re.compile(r"(swp|ld(add|clr|eor|set|[su]m(ax|in)))")


def sample_library_words():
    require_tools(LIBC, "llvm-objdump-22")
    text = run_shell(f"llvm-objdump-22 -d -j .text {LIBC}", ".")
    words = sorted({int(word, 16) for word, name in re.findall(r": ([0-9a-f]{8}) +\t(\S+)", text)
                    if not CONTROL.match(name)})
    return random.Random(1).sample(words, 15000)


def generate_sve_words():
    generator = random.Random(2)
    words = [generator.choice([0x04, 0x05, 0x25, 0x65]) << 24 | generator.getrandbits(19) << 5 | 19
             for _ in range(15000)]
    return words + [0x043f501f | is_predicate << 22 | count << 5 for is_predicate in (0, 1) for count in range(64)]


def get_written_registers(name, operands):
    """Return the general-purpose registers that the disassembly shows as destinations."""
    registers = [re.sub(r"^w(?=\d)", "x", each) for each in operands.split(", ")]
    base = re.search(r"\[(\w+)(?:\], |[^]]*\]!)", operands)
    if name.startswith("pac"):
        results = ["x30"] if name.endswith("sp") else []
    elif WRITES_NOTHING.match(name) or (name == "mov" and operands.split(", ") == registers[:1] * 2):
        results = []
    elif WRITES_SECOND.match(name):
        results = registers[1:2]
    else:
        results = registers[:2] if re.match(r"ld(n|a?x)?p", name) else registers[:1]
    return set(results) | ({base[1]} if base else set())


def get_stack_change(name, operands):
    """Return the change of sp in bytes, or None if it is not constant."""
    if match := re.search(r"\[sp(?:\], #(\S+)|, #(\S+)\]!)", operands):
        return int(match[1] or match[2], 0)
    if match := re.match(r"sp, sp, #(-?\w+)(, lsl #12)?", operands):
        unit = {"add": 1, "sub": -1, "addvl": 8 * SAMPLE_VG, "addpl": SAMPLE_VG}.get(name)
        return unit and int(match[1], 0) * unit * (4096 if match[2] else 1)
    return None if "sp" in get_written_registers(name, operands) else 0


@pytest.mark.parametrize("words", [sample_library_words, generate_sve_words])
def test_written_registers_and_stack_effects(tmp_path, words):
    require_tools("aarch64-linux-gnu-gcc")
    (tmp_path / "all.s").write_text("".join(
        f".type f{i}, %function; f{i}: .cfi_startproc; .inst {word}; ret; .cfi_endproc; .size f{i}, 8\n"
        for i, word in enumerate(words())))
    run_shell("aarch64-linux-gnu-gcc -shared -nostdlib all.s -o all.so", tmp_path)
    states, compared_count, mismatches = dump_code("states", tmp_path / "all.so"), 0, []
    for each in disassemble(tmp_path / "all.so", "--mattr=+all"):
        if not each.is_entry or each.mnemonic == "<unknown>":
            continue
        operands = each.operands.split("//")[0].strip()
        after = dict(fact.split("=") for fact in states[each.address + 4])
        modified = {name for name in PRESERVED_REGISTERS if after.get(name) != "entry"}
        actual = modified, int(after["sp"]) if "sp" in after else None
        if actual != (get_written_registers(each.mnemonic, operands) & PRESERVED_REGISTERS,
                      get_stack_change(each.mnemonic, operands)):
            mismatches.append(f"{each.mnemonic} {operands}: {actual}")
        compared_count += 1
    assert mismatches[:20] == [] and compared_count > 5000
