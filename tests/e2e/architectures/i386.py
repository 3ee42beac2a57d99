import re

from . import Architecture


def read_states(log):
    for state in re.split(r"^(?=EAX=)", log, flags=re.M)[1:]:
        yield {name.lower(): int(value, 16) for name, value in re.findall(r"\b(E\w\w)=([0-9a-f]{8})", state)}


ARCHITECTURES = {
    "i386": Architecture({"gcc": "i686-linux-gnu-g++", "clang": "clang++-22 --target=i686-linux-gnu"},
                         "qemu-i386 -L /usr/i686-linux-gnu", read_states, "eip", "esp", r"ra|ebx|ebp|esi|edi",
                         entry_cfa_offset=4, hardening_flags="-fcf-protection",
                         realigning_functions=("t_realigned", "main"),
                         padding_pattern=r"leal \((%e[sd]i)(,%eiz)?\), \1"),
}
