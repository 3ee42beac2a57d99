"""CFI verification on 32-bit ARM: the decoders against llvm-objdump, and ARM-specific frames."""

import re
import subprocess

import pytest
from harness import TESTDATA, lint, require_tools, run_shell
from machine_code import CFI_RULES, DUMP_CODE
from architectures.arm import CONDITION

DUMP_ARM = DUMP_CODE.with_name("dump-arm")
RULES = f"{CFI_RULES},cfi-undecided"
CORE_REGISTERS = {f"r{n}": n for n in range(13)} | {"sp": 13, "lr": 14}
WRITES_NOTHING = r"v?st[rmc1-4](?!ex)|v?push|v?cmp|cmn|tst|teq|b(?!ic|fi|fc)|cbn?z|it|pl[di]|nop|v?msr|mcr|ldc|d[ms]b"
WRITES_TWO = r"ldrd|ldrexd|[su]mull|[su]mlal|umaal|mrrc|vmov\S* (r\d+|lr), (r\d+|lr)|vswp|vtrn|vzip|vuzp"


def disassemble_blocks(path):
    """Return blocks of contiguous instructions in one mode, as (address, is_thumb, bytes, mnemonic, operands)."""
    blocks, expected = [], None
    for line in run_shell(f"llvm-objdump-22 -d -j .text --mattr=+neon,+vfp4 '{path}'", ".").splitlines():
        if match := re.match(r" *(\w+): (\w{8}|\w{4}(?: \w{4})?) +\t([a-z]\S*)\s*([^@]*)", line):
            address, units = int(match[1], 16), match[2].split()
            data, is_thumb = b"".join(bytes.fromhex(unit)[::-1] for unit in units), len(units[0]) == 4
            if (address, is_thumb) != expected:
                blocks.append([])
            blocks[-1].append((address, is_thumb, data, re.sub("^f(ld|st)m", r"v\1m", match[3]), match[4].strip()))
            expected = address + len(data), is_thumb
    return blocks


def get_register_mask(text):
    """Return the bit mask of the tracked registers in `text`: the core registers, then d8 to d15."""
    numbers = {CORE_REGISTERS[name] for name in re.findall(r"\w+", text) if name in CORE_REGISTERS}
    for kind, number in re.findall(r"\b([sdq])(\d+)\b", text):
        n = int(number)
        numbers |= {8 + d for d in {"s": [n // 2], "d": [n], "q": [2 * n, 2 * n + 1]}[kind] if 8 <= d < 16}
    return sum(1 << number for number in numbers)


def get_written_registers(mnemonic, operands):
    base = re.search(r"^(\w+)!|\[(\w+)[^]]*\](?:!|, )", operands)
    result = get_register_mask(base[1] or base[2]) if base else 0
    if re.match("v?(push|pop)", mnemonic):
        result |= get_register_mask("sp")
    if re.match("svc", mnemonic):
        return get_register_mask("r0")
    if re.match(WRITES_NOTHING, mnemonic) or re.match("tb[bh]", mnemonic):
        return result
    if re.match(r"v?(pop|ldm)|vld[1-4]", mnemonic):
        return result | get_register_mask(re.search("{.*}", operands)[0])
    count = 2 if re.match(WRITES_TWO, f"{mnemonic} {operands}") else 1
    targets = operands.split(",")[2:3] if mnemonic == "mrc" else operands.split(",")[:count]
    return result | get_register_mask(" ".join(targets))


def get_stack_change(mnemonic, operands):
    if match := re.match("v?(push|pop)", mnemonic):
        size = sum(8 if name[0] == "d" else 4 for name in re.findall(r"\w+", operands))
        return size if match[1] == "pop" else -size
    if (match := re.fullmatch(r"sp, (?:sp, )?#(\w+)", operands)) and mnemonic[:3] in ("add", "sub"):
        return int(match[1], 0) * (1 if mnemonic[:3] == "add" else -1)
    match = re.search(r"\[sp, #(\S+)\]!|\[sp\], #(\S+)", operands)
    return int(match[1] or match[2], 0) if match else None if "sp!" in operands else 0


def classify_control_flow(mnemonic, operands):
    if re.fullmatch(rf"blx?{CONDITION}?", mnemonic):
        return "call"
    if re.fullmatch(rf"b{CONDITION}(\.w)?|cbn?z", mnemonic):
        return "branch"
    if re.fullmatch(r"b|b\.w|bx|tb[bh]", mnemonic) or re.search(r"^pc,|pc}", operands) and "push" not in mnemonic:
        return "exit"
    return "trap" if re.match("udf|trap", mnemonic) else "next"


@pytest.mark.parametrize("mode", ["arm", "thumb"])
def test_decoders_agree_with_objdump(tmp_path, mode):
    """The C library is mostly Thumb, so the program adds vectorized ARM code."""
    require_tools("arm-linux-gnueabihf-g++", "llvm-objdump-22", DUMP_ARM)
    loop = "for (int i = 0; i < 999; i++) p[i] += q[2 * i] * q[i] / 4;"
    types = ["char", "short", "int", "float", "long long", "double"]
    loops = "".join(f"void f({a} *__restrict p, {b} *q) {{ {loop} }}\n" for a in types for b in types[:4])
    (tmp_path / "loops.cc").write_text(loops)
    run_shell(f"arm-linux-gnueabihf-g++ -m{mode} -Ofast -mfpu=neon-vfpv4 {'-static' * (mode == 'thumb')} "
              f"loops.cc '{TESTDATA}/code/frames.cc' -o out", tmp_path)
    blocks = disassemble_blocks(tmp_path / "out")
    request = "".join(f"{block[0][0]:x} {block[0][1]:d} {b''.join(i[2] for i in block).hex(' ')}\n" for block in blocks)
    output = subprocess.run([DUMP_ARM], input=request, capture_output=True, text=True, check=True).stdout
    decoded = {int(address): rest for address, *rest in map(str.split, output.splitlines())}

    assert len(decoded) == sum(map(len, blocks)) > 1000
    for address, _, data, mnemonic, operands in (instruction for block in blocks for instruction in block):
        size, kind, target, change, registers = decoded[address]
        context, registers = f"{address:x} {mnemonic} {operands}", int(registers) & 0xFF7FFF
        assert int(size) == len(data), context
        if kind in ("call", "branch", "exit") and (match := re.search(r"0x(\w+) <", operands)):
            assert int(target) == int(match[1], 16), context
        if re.fullmatch(rf"(?!teq|movs|lsls|bics|adcs|sbcs|mls|muls|vn?mls)\w+{CONDITION}(\..*)?", mnemonic):
            assert kind != "exit" and change == "0", context
            assert registers & ~get_written_registers(mnemonic, operands) == 0, context
        elif not mnemonic.startswith("nop") and operands != "r8, r8" and operands != "r0, r0":
            assert kind == classify_control_flow(mnemonic, operands), context
            assert get_stack_change(mnemonic, operands) in (None, int(change)), context
            assert registers == get_written_registers(mnemonic, operands), context


def assemble_and_lint(directory, mode, body, target="armv7a", link=""):
    require_tools("clang-22", "ld.lld")
    (directory / "f.s").write_text(f""".syntax unified; .fpu vfpv3; .{mode}
        .globl g; .type g, %function; g: .cfi_startproc; bx lr; .cfi_endproc; .size g, . - g
        .globl f; .type f, %function; .p2align 2; f: .cfi_startproc
        {body}
        .cfi_endproc; .size f, . - f\n""")
    run_shell(f"clang-22 --target={target}-linux-gnueabihf -nostdlib -shared -fuse-ld=lld -Wl,-Bsymbolic "
              f"{link} f.s -o out", directory)
    return [finding["rule"] for finding in lint(RULES, directory / "out").findings]


PUSH = "push {r4, lr}; .cfi_def_cfa_offset 8; .cfi_offset r4, -8; .cfi_offset lr, -4"
POP = "pop {r4, pc}"
# (correct body, substring, replacement that makes the CFI wrong, expected rule)
BODIES = {
    "list": (f"{PUSH}; mov r4, r0; bl g; {POP}", "r4, -8", "r4, -4", "cfi-wrong-save"),
    "pair": ("strd r4, r5, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset r4, -16; .cfi_offset r5, -12; "
             "str lr, [sp, #12]; .cfi_offset lr, -4; mov r5, r0; bl g; ldr lr, [sp, #12]; ldrd r4, r5, [sp], #16; "
             ".cfi_def_cfa_offset 0; bx lr", "r5, -12", "r5, -8", "cfi-wrong-save"),
    "doubles": (f"{PUSH}; vpush {{d7-d9}}; .cfi_def_cfa_offset 32; .cfi_offset d8, -24; .cfi_offset d9, -16; "
                f"vadd.f32 s19, s0, s1; bl g; vpop {{d7-d9}}; .cfi_def_cfa_offset 8; {POP}",
                "; .cfi_offset d9, -16", "", "cfi-wrong-save"),
    "conditional-return": (f"{PUSH}; sub sp, #8; .cfi_def_cfa_offset 16; cmp r0, #0; itt eq; addeq sp, #8; "
                           f"popeq {{r4, pc}}; bl g; add sp, #8; .cfi_def_cfa_offset 8; {POP}",
                           "bl g", ".cfi_def_cfa_offset 8; bl g", "cfi-wrong-at-call"),
    "conditional-tail-call": (f"{PUSH}; cmp r0, #0; itt ne; popne {{r4, lr}}; .cfi_def_cfa_offset 0; bne g; "
                              f".cfi_def_cfa_offset 8; bl g; {POP}",
                              ".cfi_def_cfa_offset 8; bl g", "bl g", "cfi-wrong-at-call"),
    "conditional-push": (f"{PUSH}; cmp r0, #0; it ne; movne r4, r0; bl g; {POP}", "movne r4, r0", "subne sp, #8",
                         "cfi-undecided"),
    "frame-from-literal": (f"{PUSH}; ldr r3, 1f; add sp, r3; .cfi_def_cfa_offset 4008; bl g; movs r3, #250; "
                           f"{{four_times}}; add sp, r3; .cfi_def_cfa_offset 8; {POP}; .p2align 2; 1: .word -4000",
                           "-4000", "-4008", "cfi-wrong-at-call"),
}


@pytest.mark.parametrize("target, link", [("armv7a", ""), ("armebv7a", "-Wl,--be8")], ids=["little", "be8"])
@pytest.mark.parametrize("mode", ["arm", "thumb"])
@pytest.mark.parametrize("name", BODIES)
def test_correct_cfi_is_verified_and_wrong_cfi_is_reported(tmp_path, name, mode, target, link):
    body, correct, wrong, rule = BODIES[name]
    body = body.replace("{four_times}", "lsls r3, r3, #4" if mode == "thumb" else "mov r3, #4000")
    undecided_rules = ["cfi-undecided"] if name in ("conditional-return", "conditional-tail-call") else []
    assert assemble_and_lint(tmp_path, mode, body, target, link) == undecided_rules
    assert assemble_and_lint(tmp_path, mode, body.replace(correct, wrong), target, link) == [rule]


@pytest.mark.parametrize("link", ["", "-s"], ids=["mapped", "stripped"])
def test_jump_tables_and_literal_pools_are_not_decoded(tmp_path, link):
    """The jump table and the literal pool both decode as a push. The second build has wrong CFI in case 2."""
    body = f"""{PUSH}; ldr r1, 4f; tbh [pc, r0, lsl #1]; 0: .short (1f - 0b) / 2, (2f - 0b) / 2
        1: bl g; {POP}
        2: {{push}}; bl g; .p2align 2; 4: .word 0xb510b510
        """
    assert assemble_and_lint(tmp_path, "thumb", body.replace("{push}", "movs r0, #0"), link=link) == []
    wrong_body = body.replace("{push}", "push {r0, r1}")
    assert assemble_and_lint(tmp_path, "thumb", wrong_body, link=link) == ["cfi-wrong-at-call"]


@pytest.mark.parametrize("options", ["-mthumb -mcpu=cortex-m0 -mfloat-abi=soft", "-mthumb -mcpu=cortex-m7",
                                     "-mbig-endian", "-marm -march=armv4t -mfloat-abi=soft", "-marm -mapcs-frame"])
@pytest.mark.parametrize("level", ["0", "2", "s"])
def test_other_processors_get_no_error(tmp_path, options, level):
    require_tools("arm-linux-gnueabihf-g++")
    run_shell(f"arm-linux-gnueabihf-g++ -g -O{level} {options} -c '{TESTDATA}/code/frames.cc' -o out.o", tmp_path)
    report = lint(RULES, tmp_path / "out.o")
    assert {finding["rule"] for finding in report.findings} <= {"cfi-wrong-between-calls"}


def test_noreturn_function_may_discard_its_return_address(tmp_path):
    require_tools("clang-22")
    (tmp_path / "die.c").write_text("""_Noreturn void quit(void); void say(void);
        void die(void) { say(); quit(); }
        void hides_call(void) { __asm__("bl say"); }""")
    run_shell("clang-22 --target=arm-linux-gnueabihf -g -O2 -c die.c", tmp_path)
    assert [finding["symbol"] for finding in lint(RULES, tmp_path / "die.o").errors] == ["hides_call"]
