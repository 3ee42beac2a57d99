"""CFI verification on i386 and x32, where their conventions differ from x86-64."""

import re

import pytest
from harness import TESTDATA, lint, require_tools, run_shell
from machine_code import CFI_RULES, disassemble, dump_code

I386 = {"gcc": "i686-linux-gnu-gcc", "clang": "clang-22 --target=i686-linux-gnu"}
X32 = {"gcc": "gcc -mx32", "clang": "clang-22 -mx32"}

CALLEE_CLEANUP_SOURCE = """
    struct big { int a[5]; };
    struct big imported(int), (*pointer)(int);
    __attribute__((stdcall)) int standard(int, int);
    __attribute__((noreturn)) void stop(int);
    int plain(int);
    static __attribute__((noinline)) struct big local(int x) { return (struct big){{x, plain(x)}}; }
    int by_plt(int x) { return imported(x).a[1] + plain(x); }
    int by_pointer(int x) { return pointer(x).a[1]; }
    int by_local(int x) { return local(x).a[1] + local(x + 1).a[0]; }
    int by_stdcall(int x) { return standard(x, 2) + standard(3, x); }
    int in_loop(int x) { int sum = 0; while (plain(x--)) sum += imported(x).a[2]; return sum; }
    int on_one_path(int x) { if (x > 9) stop(x); if (x) x = imported(x).a[0]; return plain(x) + 1; }
    int main(int count, char **words) { return plain(count) + imported(**words).a[0]; }"""

FRAMES = """
    int use(void *);
    int small(int x) { int a[4] = {x}; return use(a) + 1; }
    int large(int x) { int a[40000]; a[0] = x; return use(a) + 1; }
    int variable(int x) { char a[x]; return use(a) + 1; }
    int realigned(int x) { _Alignas(64) int a[4] = {x}; return use(a) + 1; }"""


def build_library(directory, compiler, flags, name, source):
    require_tools(compiler.split()[0])
    (directory / name).write_text(source)
    run_shell(f"{compiler} -g {flags} -shared -nostdlib {name} -o out", directory)
    return directory / "out"


def get_cfi_rules(path):
    return [finding["rule"] for finding in lint(f"{CFI_RULES},cfi-undecided", path).findings]


def assert_verified(path, min_count):
    report = lint(f"{CFI_RULES},cfi-undecided", path)
    assert report.findings == []
    assert report.file["coverage"]["cfi_verified"]["covered"] >= min_count


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-Os", "-O2 -fno-omit-frame-pointer"])
@pytest.mark.parametrize("compiler", I386)
def test_callee_cleanup(tmp_path, compiler, flags):
    """clang emits no row for the instruction that readjusts esp after such a call."""
    out = build_library(tmp_path, I386[compiler], f"{flags} -fPIC", "f.c", CALLEE_CLEANUP_SOURCE)
    report, code = lint(f"{CFI_RULES},cfi-undecided", out), list(disassemble(out))
    undescribed = {i.address for call, i in zip(code, code[1:])
                   if compiler == "clang" and (call.mnemonic, i.mnemonic) == ("calll", "subl")}
    assert report.errors == [] and {int(f["address"], 16) for f in report.findings} <= undescribed
    assert report.file["coverage"]["cfi_verified"]["covered"] + len(report.findings) >= 8


def test_a_realigned_frame_with_calls_that_are_not_aligned(tmp_path):
    """gcc emits this with -mpreferred-stack-boundary=2: the stack depths at calls do not imply callee cleanup."""
    body = """lea 4(%esp), %ecx; .cfi_def_cfa ecx, 0
        and $-8, %esp; push -4(%ecx); push %ebp; mov %esp, %ebp; .cfi_escape 0x10, 5, 2, 0x75, 0
        push %ecx; .cfi_escape 0x0f, 3, 0x75, 0x7c, 0x06
        push %eax; push %eax; call g; add $8, %esp
        push %eax; call g; add $4, %esp
        push %eax; push %eax; call g
        mov -4(%ebp), %ecx; .cfi_def_cfa ecx, 0
        leave; .cfi_restore ebp
        lea -4(%ecx), %esp; .cfi_def_cfa esp, 4
        ret"""
    (tmp_path / "f.s").write_text(make_function("f", body))
    require_tools(I386["gcc"])
    run_shell(f"{I386['gcc']} -c f.s", tmp_path)
    report = lint(CFI_RULES, tmp_path / "f.o")
    assert report.findings == [] and report.file["coverage"]["cfi_verified"]["covered"] == 1


def test_calls_under_text_relocations(tmp_path):
    assert_verified(build_library(tmp_path, I386["gcc"], "-O2 -fno-pic -Wl,-z,notext", "f.c", CALLEE_CLEANUP_SOURCE), 8)


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -fstack-clash-protection"])
@pytest.mark.parametrize("compiler", X32)
def test_x32_frames(tmp_path, compiler, flags):
    assert_verified(build_library(tmp_path, X32[compiler], f"{flags} -fPIC", "f.c", FRAMES), 4)


def make_function(name, body):
    return f".type {name},@function\n{name}: .cfi_startproc\n{body}\n.cfi_endproc\n.size {name},.-{name}\n"


CALLEES = (make_function("pops", "ret $4") + make_function("keeps", "ret")
           + make_function("thunk", "mov (%esp),%ebx; ret"))
PUSH, POP = ".cfi_adjust_cfa_offset 4", ".cfi_adjust_cfa_offset -4"
SAVE_EBX = f"push %ebx; {PUSH}; %s; call thunk; call keeps; pop %ebx; {POP}; .cfi_restore ebx; ret"
SYSCALL = "mov %ebx,%edx; .cfi_register ebx,edx; mov $1,%ebx; ENTER; mov %edx,%ebx; .cfi_restore ebx; ret"

I386_BODIES = {
    "described callee pop": (f"push %eax; {PUSH}; call pops; {POP}; call keeps; ret", []),
    "undescribed callee pop": (f"push %eax; {PUSH}; call pops; call keeps; {POP}; ret", ["cfi-wrong-at-call"]),
    "undescribed argument push": ("push %eax; call keeps; pop %eax; ret", ["cfi-wrong-at-call"]),
    "a thunk's register is saved": (SAVE_EBX.replace("%s", ".cfi_offset ebx,-8"), []),
    "a thunk's register has no rule": (SAVE_EBX.replace("%s", "nop"), ["cfi-wrong-save"]),
    "int 0x80": (SYSCALL.replace("ENTER", "int $0x80"), []),
    "vsyscall entry": (SYSCALL.replace("ENTER", "call *%gs:0x10"), []),
    "another call": (SYSCALL.replace("ENTER", "call *%gs:0x14"), ["cfi-wrong-save"]),
    "pusha": ("pusha; call keeps; popa; ret", ["cfi-wrong-at-call"]),
}


@pytest.mark.parametrize("case", I386_BODIES)
def test_i386_assembly(tmp_path, case):
    body, rules = I386_BODIES[case]
    assert get_cfi_rules(build_library(tmp_path, I386["gcc"], "", "f.s", make_function("f", body) + CALLEES)) == rules


X32_BODIES = {
    "correct frame size": ("sub $24,%esp; .cfi_def_cfa_offset 32; call g; add $24,%esp; .cfi_def_cfa_offset 8; ret",
                           []),
    "wrong frame size": ("sub $24,%esp; .cfi_def_cfa_offset 24; call g; add $24,%esp; .cfi_def_cfa_offset 8; ret",
                         ["cfi-wrong-at-call"]),
    "32-bit move is not a copy": ("mov %ebx,%eax; .cfi_register rbx,rax; ret", ["cfi-wrong-between-calls"]),
    "64-bit move is a copy": ("mov %rbx,%rax; .cfi_register rbx,rax; ret", []),
}


@pytest.mark.parametrize("case", X32_BODIES)
def test_x32_assembly(tmp_path, case):
    body, rules = X32_BODIES[case]
    assert get_cfi_rules(build_library(tmp_path, X32["gcc"], "", "f.s", make_function("f", body)
                                       + make_function("g", "ret"))) == rules


def get_stack_change_32(instruction):
    """Return the change of esp according to the disassembly, or None if it is not constant."""
    if re.fullmatch("(push|pop)f?l", instruction.mnemonic):
        return -4 if "push" in instruction.mnemonic else 4
    if instruction.mnemonic in ("addl", "subl") and (match := re.match(r"\$(\S+), %esp", instruction.operands)):
        return int(match[1], 0) * (1 if instruction.mnemonic == "addl" else -1)
    return None if re.match("call|j|ret|leave|ud2|hlt", instruction.mnemonic) or "%esp" in instruction.operands else 0


def test_i386_lengths_and_stack_effects_match_objdump(tmp_path):
    require_tools(I386["gcc"])
    run_shell(f"{I386['gcc']} -O2 -static '{TESTDATA}/code/calls.c' -o out", tmp_path)
    code, states = list(disassemble(tmp_path / "out")), dump_code("states", tmp_path / "out")
    starts = {i.address for i in code} | {i.address + 1 for i in code if i.mnemonic == "lock"}
    starts |= {i.address + n for i in code if i.function == "__strrchr_ia32" for n in range(15)}  # pads with zeros
    assert [hex(address) for address in states if address not in starts] == []
    sp_offsets = {address: int(fact[4:]) for address, facts in states.items() for fact in facts if fact[:4] == "esp="}
    sp_changes = [(i, sp_offsets[following.address] - sp_offsets[i.address]) for i, following in zip(code, code[1:])
                  if i.address in sp_offsets and following.address in sp_offsets and not following.is_entry
                  and get_stack_change_32(i) is not None and i.function != "__strrchr_ia32"]
    assert len(sp_changes) > 50000
    assert [i for i, change in sp_changes if change != get_stack_change_32(i)] == []


def get_stack_change_64(instruction):
    if re.fullmatch("(push|pop)q", instruction.mnemonic):
        return -8 if "push" in instruction.mnemonic else 8
    if re.fullmatch("(add|sub)[lq]", instruction.mnemonic) and (match := re.match(r"\$(\S+), %[er]sp",
                                                                                  instruction.operands)):
        return int(match[1], 0) * (1 if "add" in instruction.mnemonic else -1)
    is_unknown = (re.match("call|j|ret|leave|ud2|hlt", instruction.mnemonic)
                  or re.search("%[er]sp$", instruction.operands))
    return None if is_unknown else 0


@pytest.mark.parametrize("command, min_count", [
    (f"gcc -O2 -static '{TESTDATA}/code/calls.c'", 50000),
    *((f"{compiler} {level} -fno-exceptions -fPIC -shared -nostdlib '{TESTDATA}/code/frames.cc'", 150)
      for compiler in X32.values() for level in ("-O0", "-Os")),
])
def test_64_bit_lengths_and_stack_effects_match_objdump(tmp_path, command, min_count):
    require_tools(command.split()[0])
    run_shell(f"{command} -o out", tmp_path)
    code, states = list(disassemble(tmp_path / "out")), dump_code("states", tmp_path / "out")
    starts = {i.address for i in code} | {i.address + 1 for i in code if i.mnemonic == "lock"}
    assert [hex(address) for address in states if address not in starts] == []
    sp_offsets = {address: int(fact[4:]) for address, facts in states.items() for fact in facts if fact[:4] == "rsp="}
    sp_changes = [(i, sp_offsets[following.address] - sp_offsets[i.address]) for i, following in zip(code, code[1:])
                  if i.address in sp_offsets and following.address in sp_offsets and not following.is_entry
                  and get_stack_change_64(i) is not None]
    assert len(sp_changes) > min_count
    assert [i for i, change in sp_changes if change != get_stack_change_64(i)] == []
