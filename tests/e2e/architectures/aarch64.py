import re

from . import Architecture


def read_states(log):
    for state in re.split(r"^(?= PC=)", log, flags=re.M)[1:]:
        values = re.findall(r"\b(X\d\d|SP|PC)=([0-9a-f]{16})", state)
        yield {re.sub(r"^x0(\d)", r"x\1", name.lower()): int(value, 16) for name, value in values}


ARCHITECTURES = {
    "aarch64": Architecture({"gcc": "aarch64-linux-gnu-g++", "clang": "clang++-22 --target=aarch64-linux-gnu"},
                            "qemu-aarch64 -L /usr/aarch64-linux-gnu", read_states, "pc", "sp",
                            r"ra|x19|x2\d|v[89]|v1[0-5]", hardening_flags="-mbranch-protection=standard"),
}
