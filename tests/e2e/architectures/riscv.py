import re

from . import Architecture


def read_states(log):
    for state in re.split(r"^(?= pc )", log, flags=re.M)[1:]:
        yield {name: int(value, 16) for name, value in re.findall(r" (?:x\d+/|(?=pc))(\w+) +([0-9a-f]{8,})", state)}


ARCHITECTURES = {
    # clang 22 emits a wrong CFA for large frames with stack probes: see test_cfi_riscv.py.
    "riscv64": Architecture({"gcc": "riscv64-linux-gnu-g++",
                             "clang": "clang++-22 --target=riscv64-linux-gnu -fuse-ld=lld"},
                            "qemu-riscv64 -L /usr/riscv64-linux-gnu", read_states, "pc", "sp", r"ra|f?s\d+",
                            hardening_flags="-fno-stack-clash-protection"),
    "riscv32": Architecture({"gcc": "riscv64-linux-gnu-g++ -march=rv32gc -mabi=ilp32d",
                             "clang": "clang++-22 --target=riscv32-linux-gnu -fuse-ld=lld"},
                            "qemu-riscv32", read_states, "pc", "sp", r"ra|f?s\d+",
                            hardening_flags="-fno-stack-clash-protection",
                            startup_code=".option norelax; lla gp, __global_pointer$; call main; li a7, 93; ecall"),
}
