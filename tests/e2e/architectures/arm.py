import re

from . import Architecture

CONDITIONS = "eq ne hs lo mi pl vs vc hi ls ge lt gt le".split()
CONDITION = f"({'|'.join(CONDITIONS)})"
REGISTER_NAMES = {13: "sp", 14: "lr", 15: "pc"}


def read_states(log):
    for state in re.split(r"^(?=R00=)", log, flags=re.M)[1:]:
        registers = {REGISTER_NAMES.get(int(number), f"r{int(number)}"): int(value, 16)
                     for number, value in re.findall(r"\bR(\d\d)=([0-9a-f]{8})", state)}
        yield registers | {"flags": int(re.search(r"PSR=([0-9a-f])", state)[1], 16)}


def evaluate_condition(instruction, registers):
    match = re.fullmatch(rf"(?:v?pop|ldm|ldr|add|mov|bx|b){CONDITION}(\.w)?", instruction.mnemonic)
    if not match:
        return None
    n, z, c, v = (bool(registers["flags"] & flag) for flag in (8, 4, 2, 1))
    test, is_negated = divmod(CONDITIONS.index(match[1]), 2)
    return [z, c, n, v, c and not z, n == v, n == v and not z][test] != is_negated


def make_architecture(mode):
    return Architecture({"gcc": f"arm-linux-gnueabihf-g++ -g {mode}",
                         "clang": f"clang++-22 --target=arm-linux-gnueabihf -g {mode}"},
                        "qemu-arm -L /usr/arm-linux-gnueabihf", read_states, "pc", "sp",
                        r"ra|r[4-9]|r1[01]|r[89][02468]",
                        return_pattern=rf"bx{CONDITION}? lr|pop\S* .*pc}}|ldr\S* pc, \[sp\]",
                        cfi_section=".debug_frame",
                        mutant_counts={"gcc": 30, "clang": 70}, evaluate_condition=evaluate_condition)


ARCHITECTURES = {"arm": make_architecture("-marm"), "thumb": make_architecture("-mthumb")}
