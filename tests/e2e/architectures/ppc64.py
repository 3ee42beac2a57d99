import re
from dataclasses import replace

from . import Architecture


def read_states(log):
    for state in re.split(r"^(?=NIP )", log, flags=re.M)[1:]:
        general = " ".join(re.findall(r"^GPR\d\d (.*)", state, re.M)).split()
        special = re.findall(r"\b(NIP|LR|CTR) ([0-9a-f]{16})", state)
        yield {**{f"r{number}": int(value, 16) for number, value in enumerate(general)},
               **{name.lower(): int(value, 16) for name, value in special}}


def skip_toc_setup(instructions):
    """Local callers enter after the two instructions that set r2. The reload of r2 after a call is skipped too."""
    is_entry = False
    for each in instructions:
        is_entry |= each.is_entry
        if not re.match(r"(addis|addi|lis|ld|ori) 2,", f"{each.mnemonic} {each.operands}"):
            yield replace(each, is_entry=is_entry)
            is_entry = False


ARCHITECTURES = {
    "ppc64": Architecture({"gcc": "powerpc64le-linux-gnu-g++", "clang": "clang++-22 --target=powerpc64le-linux-gnu"},
                          "qemu-ppc64le -L /usr/powerpc64le-linux-gnu", read_states, "nip", "r1",
                          r"ra|r1[4-9]|r2\d|r3[01]|r4[6-9]|r5\d|r6[0-3]", return_pattern="blr ",
                          filter_instructions=skip_toc_setup, same_value_pattern="u|r0", call_pattern="bl|bctrl",
                          # clang probes a large frame in a counted loop, after which only the back chain is known.
                          realigning_functions=("t_realigned", "t_large")),
}
