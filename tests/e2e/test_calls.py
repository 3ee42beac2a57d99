"""The calls that dwlint finds in compiled code are those that llvm-objdump shows."""

import re
from dataclasses import dataclass

import pytest
from harness import TESTDATA, get_symbol_range, require_tools, run_shell
from machine_code import APX, disassemble, dump_code


@dataclass
class Target:
    compiler: str
    call: str  # matches "MNEMONIC OPERANDS"
    options: str = ""


ARM_CALL = r"blx?(eq|ne|cs|hs|cc|lo|mi|pl|hi|ls|ge|lt|gt|le)? "
PPC_CALL = r"(bl|bla|bctrl|blrl|bcl|b[tf]l[+-]?) "
RISCV_CALL = r"jalr? "
TARGETS = {
    "x86_64": Target("gcc", r"(addr32 )?callq\s"),
    "i386": Target("i686-linux-gnu-gcc", r"(addr16 )?calll (?!\*%gs:)"),
    "aarch64": Target("aarch64-linux-gnu-gcc", r"blr? "),
    "thumb": Target("arm-linux-gnueabihf-gcc -mthumb", ARM_CALL, "--mcpu=cortex-a15"),
    "arm": Target("arm-linux-gnueabihf-gcc -marm", ARM_CALL, "--mcpu=cortex-a15"),
    "riscv64": Target("riscv64-linux-gnu-gcc", RISCV_CALL),
    "ppc64le": Target("powerpc64le-linux-gnu-gcc", PPC_CALL),
    "s390x": Target("s390x-linux-gnu-gcc", r"(brasl?|basr|bas) (?!%r\d+, %r0)", "--mcpu=z15"),
}
# No C library is installed for these targets.
FREESTANDING_TARGETS = {
    "x86_64-apx": Target(f"clang-22 {APX}", r"callq\s"),
    "ppc64be": Target("clang-22 --target=powerpc64-linux-gnu -mabi=elfv2", PPC_CALL),
    "riscv32": Target("clang-22 --target=riscv32-linux-gnu -march=rv32gc", RISCV_CALL),
    "aarch64be": Target("clang-22 --target=aarch64_be-linux-gnu", r"blr? "),
    "thumb-lld": Target("clang-22 --target=thumbv7-linux-gnueabihf", ARM_CALL, "--mcpu=cortex-a15"),
}


def get_expected_calls(path, target):
    """Map each call's address to (caller, direct target or None). Calls to the next instruction are excluded."""
    code = list(disassemble(path, target.options))
    calls = {}
    for instruction, following in zip(code, code[1:] + code[:1]):
        if re.match(target.call, f"{instruction.mnemonic} {instruction.operands}"):
            direct = re.match(r"(?:[\w%]+, )*0x([0-9a-f]+)\b", instruction.operands)
            callee = int(direct[1], 16) if direct else None
            if callee != following.address or following.is_entry:
                calls[instruction.address] = instruction.function, callee
    return calls


def compare_calls(path, target):
    """Check the calls of each sized function against llvm-objdump, and return the callee names."""
    sized = set(re.findall(r"^\w+ \w+ [tTwWi] (\S+)", run_shell(f"llvm-nm-22 -S '{path}' | grep -v ' 0* '", "."), re.M))
    expected, actual = get_expected_calls(path, target), dump_code("calls", path)
    assert [hex(address) for address in actual if address not in expected] == []
    assert [(hex(a), name) for a, (name, _) in expected.items() if name in sized and a not in actual] == []
    assert [hex(a) for a, (callee, _) in actual.items() if expected[a][1] and callee != f"{expected[a][1]:x}"] == []
    return [name for _, name in actual.values()]


def build_calls_program(directory, target, flags):
    require_tools(target.compiler.split()[0], "llvm-nm-22")
    run_shell(f"{target.compiler} -g {flags} '{TESTDATA}/code/calls.c' -o out", directory)
    return directory / "out"


@pytest.mark.parametrize("name", TARGETS)
def test_calls_of_a_static_c_library(tmp_path, name):
    assert len(compare_calls(build_calls_program(tmp_path, TARGETS[name], "-O2 -static"), TARGETS[name])) > 1000


@pytest.mark.parametrize("flags", ["-O0", "-O2 -fPIC -shared", "-O2 -fPIC -c"])
@pytest.mark.parametrize("name", TARGETS)
def test_callees_are_named(tmp_path, name, flags):
    out = build_calls_program(tmp_path, TARGETS[name], flags)
    names = ([name for _, name in dump_code("calls", out).values()] if "-c" in flags
             else compare_calls(out, TARGETS[name]))
    assert names.count("puts") == 6 and "abort" in names and "local" in names


@pytest.mark.parametrize("name", FREESTANDING_TARGETS)
def test_callees_are_named_after_lld(tmp_path, name):
    require_tools("ld.lld-22")
    out = build_calls_program(tmp_path, FREESTANDING_TARGETS[name], "-O2 -fPIC -shared -nostdlib --ld-path=ld.lld-22")
    names = compare_calls(out, FREESTANDING_TARGETS[name])
    assert "puts" in names and "abort" in names and "local" in names


@pytest.mark.parametrize("flags", ["-fno-plt", "-fcf-protection -Wl,-z,ibtplt", "-Wl,-z,now", "-fuse-ld=mold"])
def test_other_x86_64_linkage(tmp_path, flags):
    require_tools("mold")
    out = build_calls_program(tmp_path, TARGETS["x86_64"], f"-O2 {flags}")
    assert compare_calls(out, TARGETS["x86_64"]).count("puts") == 6


@pytest.mark.parametrize(
    "compiler", ["aarch64-linux-gnu-gcc", "clang-22 --target=aarch64-linux-gnu --ld-path=ld.lld-22"])
def test_veneer_is_resolved_to_its_target(tmp_path, compiler):
    require_tools("ld.lld-22")
    target = Target(compiler, TARGETS["aarch64"].call)
    out = build_calls_program(tmp_path, target, "-O2 -no-pie -DFAR -Wl,--section-start=.far=0x20000000")
    names = [name for _, name in dump_code("calls", out).values()]
    assert "local" in names and not [name for name in names if re.search("veneer|Thunk", name)]


DATA_IN_CODE = {
    "jumped over": "jmp 1f; DATA; 1: ret",
    "after the return": "ret; DATA",
    "after a noreturn call": "call abort@PLT\nDATA",
    "skipped by a call": "call 1f; .byte 6; DATA; 1: pop %rax; ret",
    "with a symbol": "jmp *%rax\n.type table,@object; table: DATA; .size table, 5; ret",
}


@pytest.mark.parametrize("layout", DATA_IN_CODE)
@pytest.mark.parametrize("data", [".byte 0xe8; .long f - . - 4", "call f"], ids=["data", "code"])
def test_data_is_not_a_call(tmp_path, layout, data):
    """The bytes count as a call if they have a line row, unless an STT_OBJECT symbol covers them."""
    body = DATA_IN_CODE[layout].replace("DATA", f"\n{data}\n")
    (tmp_path / "f.s").write_text(f".type f,@function\nf:\n{body}\n.size f,.-f\n")
    run_shell("gcc -g -shared -nostdlib f.s -o out", tmp_path)
    entry = f"{get_symbol_range(tmp_path / 'out', 'f').start:x}"
    is_call = any(target == entry for target, _ in dump_code("calls", tmp_path / "out").values())
    assert is_call == (data == "call f" and layout != "with a symbol")


@pytest.mark.parametrize("table, is_call", [("call g", True), ("call g + 40", False), (".short 0; call g", False)])
def test_jump_table_in_a_compiled_function_is_not_a_call(tmp_path, table, is_call):
    (tmp_path / "f.c").write_text(f"""
        __attribute__((used)) static void g(void) {{ __asm__(".fill 64, 1, 0x90"); }}
        void f(void) {{ __asm__("lea 1f(%rip), %rax; jmp *%rax; {table}; 1:"); }}""")
    run_shell("gcc -g -shared -nostdlib f.c -o out", tmp_path)
    assert len(dump_code("calls", tmp_path / "out")) == is_call
