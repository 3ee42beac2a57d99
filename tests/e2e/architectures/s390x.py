import re

from . import Architecture

MAY_WRITE_PAIR = r"[dm]|flogr|s[lr]d|cds|clcl|cu|cksm|k|tr|lp[dq]|p[lr]"


def read_states(log):
    for state in re.split(r"^(?=PSW=)", log, flags=re.M)[1:]:
        general = {f"r{int(number)}": int(value, 16) for number, value in re.findall(r"\bR(\d\d)=(\w{16})", state)}
        yield {"pc": int(re.search(r"addr (\w+)", state)[1], 16), **general}


def find_unmodified_registers(instructions):
    """Return the registers that stmg saves as part of a range, but that no other instruction references.

    r6 and r7 are never among the result, since the unwinder sets them for a landing pad.
    """
    referenced = set()
    for each in instructions:
        numbers = [int(number) for number in re.findall(r"%r(\d+)", each.operands)]
        if each.mnemonic == "stmg" or (each.mnemonic == "lmg" and numbers[1] >= 14 and numbers[-1] in (11, 15)):
            continue
        if each.mnemonic == "<unknown>" or re.fullmatch("lm[ghyd]?", each.mnemonic):
            return set()
        referenced.update(numbers)
        if re.match(MAY_WRITE_PAIR, each.mnemonic):
            referenced.update(number | 1 for number in numbers)
    return {f"r{number}" for number in range(8, 14) if number not in referenced}


ARCHITECTURES = {
    "s390x": Architecture({"gcc": "s390x-linux-gnu-g++", "clang": "clang++-22 --target=s390x-linux-gnu"},
                          "qemu-s390x -L /usr/s390x-linux-gnu", read_states, "pc", "r15",
                          r"ra|r[6-9]|r1[0-5]|f[89]|f1[0-5]", return_pattern="br %r14", entry_cfa_offset=160,
                          call_pattern="brasl|basr",
                          objdump_options="--mcpu=z16", find_unmodified_registers=find_unmodified_registers,
                          mutant_counts={"gcc": 2, "clang": 90}),
}
