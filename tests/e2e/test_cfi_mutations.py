"""Mutates one CFI operand in each function of compiled code, and counts the functions that are reported.

A mutation counts if readelf then shows a different CFA, or a different rule for a preserved register, at
some instruction. A rule that only extends past its epilogue does not count, since the slot still holds the
value. Nor does a removed rule for a register that the function never modifies. A few other benign
mutations do count, such as a save that is now described late.
"""

import random
import re
from bisect import bisect_left, bisect_right
from collections import Counter

import pytest
from harness import TESTDATA, lint, require_tools, run_shell
from machine_code import CFI_RULES, disassemble
from architectures import load_architectures

ARCHITECTURES = load_architectures()

# The operands of each opcode: a register, a number, a delta of that many bytes, or a block.
OPERANDS = {0x02: "1", 0x03: "2", 0x04: "4", 0x05: "rn", 0x06: "r", 0x07: "r", 0x08: "r", 0x09: "rr", 0x0C: "rn",
            0x0D: "r", 0x0E: "n", 0x0F: "b", 0x10: "rb", 0x11: "rn", 0x14: "rn", 0x16: "rb", 0x2E: "n"}


def read_leb(data, position):
    value = shift = 0
    while True:
        value, shift, position = value | (data[position] & 0x7F) << shift, shift + 7, position + 1
        if data[position - 1] < 0x80:
            return value, position


def parse_operands(data, position, end):
    """Yield (kind, position of the first byte, bit mask within that byte) for each operand."""
    while position < end:
        opcode, position = data[position], position + 1
        if opcode >= 0x40:
            yield "location" if opcode < 0x80 else "register", position - 1, 0x3F
        for kind in "n" if opcode >> 6 == 2 else OPERANDS.get(opcode, ""):
            if kind.isdigit():
                yield "location", position, 0xFF
                position += int(kind)
                continue
            if kind != "b":
                yield "register" if kind == "r" else "offset", position, 0x7F
            value, position = read_leb(data, position)
            position += value if kind == "b" else 0


def read_fdes(path, architecture):
    """Map each FDE's section offset to (address range, length, rows), where a row is (address, rules)."""
    result = {}
    for entry in run_shell(f"readelf -wN --debug-dump=frames-interp '{path}'", ".").split("\n\n"):
        header, *table = re.sub(r" \(\w+\)", "", entry).strip().splitlines() or [""]
        if match := re.match(r"(\w+) (\w+) \w+ FDE cie=\w+ pc=(\w+)\.\.(\w+)", header):
            offset, length, start, end = (int(number, 16) for number in match.groups())
            names, *rows = [line.split() for line in table] or [[]]
            columns = {name for name in names if re.fullmatch(f"CFA|{architecture.preserved_pattern}", name)}
            rules = [{n: r for n, r in zip(names, row) if n in columns
                      and not re.fullmatch(architecture.same_value_pattern, r)}
                     for row in rows]
            result[offset] = range(start, end), length, [(int(row[0], 16), r) for row, r in zip(rows, rules)]
    return result


def mutate_fdes(path, target, architecture, seed):
    """Write the mutant to `target`, and return the kind of the mutated operand by FDE offset."""
    data, generator, kinds = bytearray(path.read_bytes()), random.Random(seed), {}
    section_headers = run_shell(f"readelf -SW '{path}'", ".")
    section = int(re.search(rf" {architecture.cfi_section} +\w+ +\w+ (\w+)", section_headers)[1], 16)
    for offset, (_, length, _) in read_fdes(path, architecture).items():
        position = section + offset + 16
        has_augmentation = architecture.cfi_section == ".eh_frame"
        augmentation_size, position = read_leb(data, position) if has_augmentation else (0, position)
        if choices := list(parse_operands(data, position + augmentation_size, section + offset + 4 + length)):
            kinds[offset], position, mask = generator.choice(choices)
            old = data[position] & mask
            new = generator.choice([old + step for step in (-8, -2, -1, 1, 2, 8) if 0 <= old + step <= mask])
            data[position] += new - old
    target.write_bytes(data)
    return kinds


def find_rules(rows, address):
    index = bisect_right(rows, address, key=lambda row: row[0])
    return rows[index - 1][1] if index else None


def has_different_rules(original, mutated, address, unmodified):
    expected, actual = find_rules(original, address), find_rules(mutated, address)
    if expected == actual or not expected or not actual:
        return expected != actual
    expected = {name: rule for name, rule in expected.items() if name in actual or name not in unmodified}
    earlier = {rule for start, rules in original if start < address for rule in rules.items()}
    return expected != {name: rule for name, rule in actual.items() if name in expected or (name, rule) not in earlier}


def get_finding_addresses(path, call_pattern):
    return sorted(int(finding["address"], 16) for finding in lint(CFI_RULES, path).findings
                  if not call_pattern or finding["rule"] != "cfi-wrong-between-calls")


def slice_addresses(addresses, code):
    return addresses[bisect_left(addresses, code.start):bisect_left(addresses, code.stop)]


def score_mutations(path, mutant, architecture, seeds, call_pattern):
    """Count, by operand kind, the mutations that changed a rule and those of them that were detected.

    If `call_pattern` is not empty, only instructions whose mnemonic matches it count.
    """
    original, faulty = read_fdes(path, architecture), get_finding_addresses(path, call_pattern)
    text_section = disassemble(path, f"-j .text {architecture.objdump_options}")
    disassembly = {i.address: i for i in architecture.filter_instructions(text_section)}
    addresses = sorted(disassembly)
    unmodified = {
        offset: architecture.find_unmodified_registers([disassembly[a] for a in slice_addresses(addresses, code)])
        for offset, (code, _, _) in original.items()}
    instructions = [i.address for i in disassembly.values()
                    if not re.search("nop|int3", i.mnemonic + i.operands[:12])
                    and not re.match(architecture.padding_pattern, f"{i.mnemonic} {i.operands}")
                    and re.fullmatch(call_pattern or r"[^<].*", i.mnemonic)]
    changed, detected = Counter(), Counter()
    for seed in seeds:
        kinds = mutate_fdes(path, mutant, architecture, seed)
        mutated, findings = read_fdes(mutant, architecture), get_finding_addresses(mutant, call_pattern)
        for offset, kind in kinds.items():
            code, _, rows = original[offset]
            differs = any(has_different_rules(rows, mutated[offset][2], position, unmodified[offset])
                          for position in slice_addresses(instructions, code))
            if differs and not slice_addresses(faulty, code):
                changed[kind] += 1
                detected[kind] += bool(slice_addresses(findings, code))
    return changed, detected


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("arch", [name for name in ARCHITECTURES if not ARCHITECTURES[name].startup_code])
def test_mutations_are_detected(tmp_path, arch, compiler):
    """With gcc the program is static, so that it includes the functions of the C and C++ libraries."""
    architecture, is_static = ARCHITECTURES[arch], compiler == "gcc"
    require_tools(architecture.compilers[compiler].split()[0])
    run_shell(f"{architecture.compilers[compiler]} -O2 {'-static' * is_static} '{TESTDATA}/code/frames.cc' -o out",
              tmp_path)
    seeds = range(architecture.mutant_counts[compiler] if architecture.mutant_counts else 2 if is_static else 30)
    changed, detected = score_mutations(tmp_path / "out", tmp_path / "mutant", architecture, seeds,
                                        architecture.call_pattern if compiler == "clang" else "")
    print(arch, compiler, {kind: f"{detected[kind]} of {changed[kind]}" for kind in changed})
    assert changed.total() > 250
    assert detected.total() >= 0.95 * changed.total()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("arch", [name for name in ARCHITECTURES if ARCHITECTURES[name].startup_code])
def test_mutations_are_detected_without_a_c_library(tmp_path, arch, compiler):
    compiler = f"{ARCHITECTURES[arch].compilers[compiler]} -x c"
    require_tools(compiler.split()[0], "ld.lld")
    (tmp_path / "f.c").write_text("int g(void *, ...);\n" + "".join(f"""
        int fixed{size}(int a, int b) {{ char c[{size}]; return g(c) ? g(c, a) + b : a; }}
        int sized{size}(int a, int b) {{ char c[a + {size}]; return g(c, b) * a; }}
        double real{size}(double a, int b) {{ while (g(0, a, b) > {size}) a *= b; return a; }}
        """ for size in (1, 40, 300, 2000, 5000, 70000)))
    run_shell(f"{compiler} -O2 -fPIC -fasynchronous-unwind-tables -c f.c; ld.lld -shared --eh-frame-hdr f.o -o out",
              tmp_path)
    changed, detected = score_mutations(tmp_path / "out", tmp_path / "mutant", ARCHITECTURES[arch], range(25), "")
    print(compiler, f"{detected.total()} of {changed.total()}")
    assert changed.total() > 250
    assert detected.total() >= 0.95 * changed.total()
