"""The x86 decoder agrees with llvm-mc on VEX and EVEX instructions, including those that Zydis lacks."""

import itertools
import random
import re
import subprocess

import pytest
from harness import DWLINT, lint, require_tools, run_shell
from machine_code import CFI_RULES

DUMP_X86 = DWLINT.parents[1] / "tests/unit/arch/dump-x86"
SAMPLE_SIZE = 32
WRITES_NO_OPERAND = re.compile(r"ccmp|ctest|push2|u?wrmsr|inv|enqcmd|movdir64b")
WRITES_TWO_OPERANDS = re.compile(r"mulx|pop2")
SUBREGISTER = re.compile(r"(r(?:[89]|1[0-5]))[bwd]?|[re]?([abcd])[xl]|[re]?([sd]i|[sb]p)l?")


def generate_encodings(address_size):
    """Yield each map, opcode and prefix in VEX and EVEX, with random operands."""
    generator = random.Random(address_size)
    get_bits = generator.getrandbits
    maps = range(1, 8) if address_size == 8 else [1, 2, 3, 5, 6]
    for opcode_map, opcode, prefix, is_wide in itertools.product(maps, range(256), range(4), range(2)):
        for is_evex in [False, True] + [True] * 2 * (opcode_map == 4 and prefix < 2):
            high_bits = (get_bits(3) if address_size == 8 else 7) << 5
            inverted_v = generator.choice([15, 15, get_bits(4) | 8 * (address_size == 4)])
            second = is_wide << 7 | inverted_v << 3 | prefix
            modrm = get_bits(8) | generator.choice([0, 0xc0])
            if is_evex:
                # R4, B4 and X4 select r16 to r31 or xmm16 to xmm31.
                r4, b4, x4 = (address_size == 8 and get_bits(3) == 0 for _ in range(3))
                b4 &= modrm & 0xc7 != 4  # LLVM 22 misreads a SIB byte without a base if B4 is set
                promoted_flags = [0, 0x10] + [0x04, 0x14] * (prefix < 2)  # ND and NF
                third = generator.choice(promoted_flags if opcode_map == 4 else [0, 0, 0, 0x40, 0x41, 0x10])
                head = [0x62, high_bits | (not r4) << 4 | b4 << 3 | opcode_map,
                        second | (not x4 or modrm >= 0xc0) << 2, third | 8]
            else:
                head = [0xc4, high_bits | opcode_map, second | (get_bits(2) == 0) << 2]
            override = generator.choice([[]] * 6 + [[0x67], [0x64]])
            yield bytes(override + head + [opcode, modrm]) + generator.randbytes(9)


def decode_samples(samples, address_size, directory):
    """Return dwlint's (size, written registers) for each sample."""
    require_tools(DUMP_X86)
    (directory / "samples").write_bytes(b"".join(sample.ljust(SAMPLE_SIZE, b"\x90") for sample in samples))
    output = subprocess.check_output([DUMP_X86, str(address_size), directory / "samples"], text=True)
    return [(int(size), set(map(normalize_register, names))) for size, *names in map(str.split, output.splitlines())]


def disassemble_samples(samples, address_size):
    """Return the instructions of each sample according to llvm-mc, up to the first invalid one."""
    require_tools("llvm-mc-22")
    triple = "x86_64" if address_size == 8 else "i386"
    # An error skips the rest of its brackets. `monitor` separates the samples.
    source = "".join(f"[0x{sample.hex(' ').replace(' ', ' 0x')}]\n[0x0f 0x01 0xc8]\n" for sample in samples)
    result = subprocess.run(["llvm-mc-22", "--disassemble", f"--triple={triple}", "--output-asm-variant=1"],
                            input=source, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    listings = re.sub(r" *#.*", "", result.stdout).split("\tmonitor\n")[:-1]
    assert len(listings) == len(samples)
    return [[line for line in listing.splitlines() if line.strip()] for listing in listings]


def normalize_register(name):
    """Return one name for all widths of a general register below r16, or None for any other operand."""
    match = SUBREGISTER.fullmatch(name)
    return match and match[match.lastindex]


def get_written_registers(text):
    name, *operands = re.sub(r"{[^}]*}|,|addr\d+", " ", text).split()
    if name in ("mul", "div", "idiv", "imul") and "," not in text:
        return {"a"} if re.fullmatch(r"byte|\w+l|r\d+b", operands[0]) else {"a", "d"}
    if re.match("vpcmp[ei]stri", name):
        return {"c"}
    if name.endswith("xadd"):
        destinations = operands[-2:-1]
    else:
        destinations = [] if WRITES_NO_OPERAND.match(name) else operands[:2 if WRITES_TWO_OPERANDS.match(name) else 1]
    if re.match("push2|pop2", name):
        destinations.append("rsp")
    return set(map(normalize_register, destinations)) - {None}


@pytest.mark.parametrize("address_size, min_count", [(8, 1500), (4, 1000)])
def test_size_and_written_registers(tmp_path, address_size, min_count):
    samples = list(generate_encodings(address_size))
    listings = disassemble_samples(samples, address_size)
    texts = {sample: listing[0] for sample, listing in zip(samples, listings) if listing}
    decoded = decode_samples(texts, address_size, tmp_path)
    # If the size is right, a `hlt` after that many bytes is the second instruction.
    truncated = disassemble_samples([sample[:size] + b"\xf4" for sample, (size, _) in zip(texts, decoded)],
                                    address_size)
    mismatches = [f"{sample.hex()} {text}: {size} {written}"
                  for (sample, text), (size, written), listing in zip(texts.items(), decoded, truncated)
                  if listing != [text, "\thlt"] or written != get_written_registers(text)]
    assert mismatches[:20] == [] and len(texts) > min_count


@pytest.mark.parametrize("address_size, valid, invalid", [
    (8, "c4e27350c2", "66c4e27350c2"),  # operand size prefix
    (8, "c4e27350c2", "c4e87350c2"),  # map 8
    (8, "62f2778950c2", "62f2778850c2"),  # zeroing without a mask
    (8, "62f2774850c2", "62f2776850c2"),  # vector length 3
    (8, "62f4fc0801c2", "62f4fc4801c2"),  # vector length in map 4
    (4, "62f2770850c2", "62f47c0801c2"),  # APX in 32-bit mode
])
def test_reserved_encoding_is_invalid(tmp_path, address_size, valid, invalid):
    decoded = decode_samples(map(bytes.fromhex, [valid, invalid]), address_size, tmp_path)
    assert [size for size, _ in decoded] == [len(valid) // 2, 0]


VPDPBSSD = "0xc4, 0xe2, 0x73, 0x50, 0xe4"  # on xmm4, which has the number of the stack pointer
UNASSIGNED = "0xc4, 0xe2, 0x7b, 0xff"


@pytest.mark.parametrize("mode", ["-m64", "-m32"])
@pytest.mark.parametrize("encoding, adjustment, rules", [
    (VPDPBSSD, 24, []),
    (VPDPBSSD, 0, ["cfi-wrong-at-call"]),
    (f"{UNASSIGNED}, 0xc1", 0, ["cfi-wrong-at-call"]),  # may write rax and rcx
    (f"{UNASSIGNED}, 0xc3", 24, ["cfi-undecided"]),  # may write rbx
    (f"{UNASSIGNED}, 0xc4", 24, ["cfi-undecided"]),  # may write the stack pointer
])
def test_cfi_is_checked_after_the_instruction(tmp_path, mode, encoding, adjustment, rules):
    sp, ax = ("%rsp", "%rax") if mode == "-m64" else ("%esp", "%eax")
    (tmp_path / "f.s").write_text(f"""
        .globl f; .type f, @function
        f: .cfi_startproc; .byte {encoding}
        sub $24, {sp}; .cfi_adjust_cfa_offset {adjustment}
        call *{ax}
        add $24, {sp}; .cfi_adjust_cfa_offset -{adjustment}
        ret; .cfi_endproc; .size f, . - f
    """)
    run_shell(f"gcc {mode} -g -c f.s", tmp_path)
    assert [each["rule"] for each in lint(f"{CFI_RULES},cfi-undecided", tmp_path / "f.o").findings] == rules
