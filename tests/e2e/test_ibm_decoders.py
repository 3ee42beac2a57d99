"""The ppc64 and s390x decoders agree with llvm-objdump on the instructions of libc and libm."""

import random
import re
from functools import cache

import pytest
from harness import require_tools, run_shell
from machine_code import disassemble, dump_code


@cache
def sample_library_instructions(triplet, options, control):
    """Return encodings of non-branch instructions: per mnemonic, up to 60 that use the stack and 60 others."""
    paths = [f"/usr/{triplet}/lib/{name}.so.6" for name in ("libc", "libm")]
    require_tools("llvm-objdump-22", *paths)
    text = run_shell(f"llvm-objdump-22 -d -j .text {options} {' '.join(paths)}", ".")
    groups, generator = {}, random.Random(1)
    for code, name, operands in re.findall(r":((?: [0-9a-f]{2})+) *\t(\S+)(.*)", text):
        if not re.fullmatch(f"{control}|<unknown>", name):
            groups.setdefault((name, bool(re.search(r"%r15|[ \t(]1\b", operands))), set()).add(code)
    return [bytes.fromhex(code) for group in groups.values()
            for code in generator.sample(sorted(group), min(60, len(group)))]


def decode_instructions(directory, compiler, options, encodings, return_instruction):
    """Wrap each encoding in a function. Return its mnemonic, its operands, and dwlint's state after it."""
    require_tools(compiler.split()[0])
    (directory / "all.s").write_text("".join(
        f".type f{i}, @function; f{i}: .cfi_startproc; .byte {','.join(map(str, code))}; {return_instruction};"
        f".cfi_endproc; .size f{i}, . - f{i}\n" for i, code in enumerate(encodings)))
    run_shell(f"{compiler} -shared -nostdlib all.s -o all.so", directory)
    states, disassembly = dump_code("states", directory / "all.so"), list(disassemble(directory / "all.so", options))
    assert len(disassembly) >= 2 * len(encodings) > 10000
    return [(each.mnemonic, each.operands, dict(fact.split("=") for fact in states[following.address]))
            for each, following in zip(disassembly, disassembly[1:]) if each.is_entry]


def find_mismatches(instructions, preserved, sp, sp_at_entry, get_written, get_stack_change):
    for name, operands, after in instructions:
        modified = {reg for reg in preserved if after.get(reg) != "entry"}
        actual = modified, int(after[sp]) - sp_at_entry if sp in after else None
        results = get_written(name, operands)
        if actual != (results & preserved, get_stack_change(name, operands) if sp in results else 0):
            yield f"{name} {operands}: {actual}"


def get_s390x_written_registers(name, operands):
    registers = [("f" if kind == "v" else kind, int(number))
                 for kind, number in re.findall(r"%([rfva])(\d+)", re.sub(r"\(.*?\)", "", operands))]
    converts = re.fullmatch(r"c(l?[fg][edx]|[edx]l?[fg])[bt]ra?|cs[gy]?|cpsdr|cksm|clst|cu\d\d", name)
    only_reads = re.match(r"c|k[edx]b|st|vst|tm|tc[edx]b|pfd|ex|sfpc|wf[ck][ds]b|vec|vtm|ppa", name)
    if not registers or (only_reads and not converts):
        return set()
    kind, first = registers[0]
    if re.fullmatch(r"lt?g?r|ldr|vlr", name) and registers[0] == registers[1]:
        return set()
    if re.fullmatch(r"lmg?|vlm", name):
        return {f"{kind}{number}" for number in range(first, registers[1][1] + 1)}
    if re.fullmatch(r"mvcle?|clcle?|tr[ot][ot]|cu\d\d", name):
        return {f"r{number | odd}" for _, number in registers[:2] for odd in (0, 1)}
    if re.fullmatch(r"mvst|clst|srst", name):
        return {f"r{number}" for _, number in registers}
    if re.fullmatch(r"(d|dl|dlg|dsgf?|m|ml|mlg)r?|flogr|s[lr]d[al]", name):
        return {f"r{first}", f"r{first + 1}"}
    if kind == "f" and re.fullmatch(r"([adms]|sq|fi|l[cnptzde]?)x(br?|r)a?|(lx[de]|cxl?[fg])br?a?", name):
        return {f"f{first}", f"f{first + 2}"}
    return {f"{kind}{first}"}


def get_s390x_stack_change(name, operands):
    match = re.fullmatch(r"(?:aghi|agfi) %r15, (\S+)|lay? %r15, (\S+)\(%r15\)", f"{name} {operands}")
    return match and int(match[1] or match[2])


def test_s390x_decoder_matches_objdump(tmp_path):
    encodings = sample_library_instructions("s390x-linux-gnu", "--mcpu=z16", r"[jb].*|nopr?|svc|cl?g?[ri][jb].*")
    instructions = decode_instructions(tmp_path, "s390x-linux-gnu-gcc", "--mcpu=z16", encodings, "br %r14")
    preserved = {f"r{number}" for number in range(6, 15)} | {f"f{number}" for number in range(8, 16)}
    assert "\n".join(find_mismatches(instructions, preserved, "r15", -160, get_s390x_written_registers,
                                     get_s390x_stack_change)) == ""


def get_ppc64_written_registers(name, operands):
    numbers = re.findall(r"-?\d+", operands)
    results = set()
    if re.fullmatch(r"(l|st)(f?[bhwds][za]?)ux?", name):
        results.add(f"r{numbers[1] if name.endswith('x') else numbers[2]}")
    if name == "mtlr":
        return {"lr"}
    if re.fullmatch(r"mr|fmr|xxlor|xscpsgndp", name) and len(set(numbers)) == 1:
        return set()
    if re.fullmatch(r"addi|ori", name) and numbers[1:] == [numbers[0], "0"]:
        return set()
    if not numbers or re.match(r"st|f?cmp(?!b)|cr|mcrf|t[dwabes]|dcb|icb|mt(?!fpr|vsr)|ft|xs(cmp[oue]|t)"
                               r"|.*sync|l(vx|vs|ve|xsd$)|v(?!extu|c[lt]zlsbb)|xs.*qp", name):
        return results
    is_floating = re.match(r"f|lf|lx|x[sxv]|mffs|mtfpr|mtvsr", name) and not re.match("xsx(exp|sig)dp", name)
    return results | {f"{'f' if is_floating else 'r'}{numbers[0]}"}


def get_ppc64_stack_change(name, operands):
    match = re.fullmatch(r"addi 1, 1, (\S+)|stdu \d+, (\S+)\(1\)", f"{name} {operands}")
    return match and int(match[1] or match[2])


@pytest.mark.parametrize("byte_order", ["little", "big"])
def test_ppc64_decoder_matches_objdump(tmp_path, byte_order):
    encodings = sample_library_instructions("powerpc64le-linux-gnu", "",
                                            r"b(?!perm).*|nop|scv?|trap|attn|p(?!op|rty).*")
    encodings = [code if byte_order == "little" else code[::-1] for code in encodings]
    instructions = decode_instructions(tmp_path, f"powerpc64le-linux-gnu-gcc -m{byte_order}-endian -mabi=elfv2", "",
                                       encodings, "blr")
    preserved = {f"{kind}{number}" for kind in "rf" for number in range(14, 32)} | {"lr"}
    assert "\n".join(find_mismatches(instructions, preserved, "r1", 0, get_ppc64_written_registers,
                                     get_ppc64_stack_change)) == ""
