"""The targets of indirect jumps, compared with the labels that the compiler lists in its tables."""

import re
import subprocess

import pytest
from harness import DWLINT, lint, require_tools, run_shell

DUMP_FLOW = DWLINT.parents[1] / "tests/unit/arch/dump-flow"
CLANG = "clang-22 --target="
COMPILERS = {
    "gcc-x86_64": "gcc",
    "gcc-x32": "gcc -mx32",
    "gcc-i386": "i686-linux-gnu-gcc",
    "gcc-aarch64": "aarch64-linux-gnu-gcc",
    "gcc-arm": "arm-linux-gnueabihf-gcc -marm",
    "gcc-thumb": "arm-linux-gnueabihf-gcc -mthumb",
    "gcc-riscv64": "riscv64-linux-gnu-gcc",
    "gcc-riscv32": "riscv64-linux-gnu-gcc -march=rv32gc -mabi=ilp32",
    "gcc-ppc64le": "powerpc64le-linux-gnu-gcc",
    "gcc-ppc64": "powerpc64le-linux-gnu-gcc -mbig-endian -mabi=elfv1",
    "gcc-s390x": "s390x-linux-gnu-gcc",
    "clang-x86_64": CLANG + "x86_64-linux-gnu",
    "clang-x32": CLANG + "x86_64-linux-gnux32",
    "clang-i386": CLANG + "i686-linux-gnu",
    "clang-aarch64": CLANG + "aarch64-linux-gnu",
    "clang-arm": CLANG + "armv7-linux-gnueabihf",
    "clang-thumb": CLANG + "thumbv7-linux-gnueabihf",
    "clang-riscv64": CLANG + "riscv64-linux-gnu",
    "clang-riscv32": CLANG + "riscv32-linux-gnu",
    "clang-ppc64le": CLANG + "powerpc64le-linux-gnu",
    "clang-s390x": CLANG + "s390x-linux-gnu",
}
CASES = "".join(f"case {number}: sum += work{number}(sum); break;" for number in range(16))
SOURCE = "".join(f"int work{number}(int);" for number in range(16)) + """
int dense(int key, int sum) { switch (key - 20) { CASES default: return 0; } return sum; }
int masked(unsigned key, int sum) { switch (key & 15) { CASES } return sum; }
int hoisted(const unsigned char *keys, int sum) { while (*keys != 99) switch (*keys++) { CASES } return sum; }
int unbounded(const unsigned *key, int sum) { switch (*key) { CASES default: __builtin_unreachable(); } return sum; }
int threaded(const unsigned char *keys, int sum) {
    static const void *const labels[] = {&&first, &&second, &&last};
    goto *labels[*keys++];
first: sum += work0(sum); goto *labels[*keys++];
second: sum += work1(sum); goto *labels[*keys++];
last: return sum;
}
static int increment(int value) { return value + 1; }
static int negate(int value) { return -value; }
int (*const callbacks[])(int) = {increment, negate, negate, increment};
int tail_call(unsigned key) { return callbacks[key & 3](1); }
""".replace("CASES", CASES)
FUNCTIONS = ["dense", "masked", "hoisted", "unbounded", "threaded"]
DATA_DIRECTIVE = r"\s+\.(?:byte|[248]byte|short|long|quad|[hxd]?word)\s+"
TABLE_ENTRY = re.compile(rf"^{DATA_DIRECTIVE}\(*(\.L\w+)", re.M)
TABLE_START = re.compile(rf"^(\.L\w+):{DATA_DIRECTIVE}", re.M)


def dump_tables(path):
    """Map each function to the target sets of its indirect jumps. An unresolved jump has None."""
    require_tools(DUMP_FLOW)
    result = subprocess.run([DUMP_FLOW, "tables", path], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    jumps = {}
    for _, function, *targets in map(str.split, result.stdout.splitlines()):
        is_resolved = targets[0] not in ("table", "unknown")
        jumps.setdefault(function, []).append({int(target, 16) for target in targets} if is_resolved else None)
    return jumps


def read_symbols(path):
    lines = run_shell(f"llvm-nm-22 --defined-only '{path}'", ".").splitlines()
    return {fields[2]: int(fields[0], 16) for fields in map(str.split, lines) if len(fields) == 3}


def find_table_labels(assembly):
    """Map each function to its code labels that some table lists."""
    listed = set(TABLE_ENTRY.findall(assembly)) - set(TABLE_START.findall(assembly))
    labels, function = {}, None
    for name in re.findall(r"^([a-z.][\w.]*):", assembly, re.M):
        if not name.startswith(".L"):
            function = name.split(".")[0] if name.split(".")[0] in FUNCTIONS else None
        elif name in listed and function and re.fullmatch(r"\.L(\d+|BB\w+|tmp\d+)", name):
            labels.setdefault(function, set()).add(name)
    return labels


def compile_source(tmp_path, compiler, flags):
    """Build code.o with a symbol for each label, and return the result of find_table_labels."""
    require_tools(compiler.split()[0], "llvm-nm-22")
    (tmp_path / "code.c").write_text(SOURCE)
    run_shell(f"{compiler} {flags} -S code.c", tmp_path)
    assembly = (tmp_path / "code.s").read_text()
    labels = find_table_labels(assembly)
    for name in set().union(*labels.values()):
        assembly = assembly.replace(f"\n{name}:", f"\nlabel{name}:\n{name}:")
    (tmp_path / "code.s").write_text(assembly)
    run_shell(f"{compiler} -c code.s", tmp_path)
    return labels


@pytest.mark.parametrize("flags", ["-O0 -fPIC", "-O2 -fPIC", "-Os -fno-pic"])
@pytest.mark.parametrize("name", COMPILERS)
def test_targets_are_the_labels_of_the_compiler(tmp_path, name, flags):
    labels = compile_source(tmp_path, COMPILERS[name], flags)
    (tmp_path / "work.c").write_text("".join(f"int work{number}(int x) {{ return x; }}" for number in range(16)))
    linker = "-fuse-ld=lld" if name.startswith("clang") else "-Wl,-melf32lriscv" if name == "gcc-riscv32" else ""
    mode = "-shared" if "-fPIC" in flags else "-static -Wl,-e,dense"
    run_shell(f"{COMPILERS[name]} {linker} {mode} -nostdlib code.o work.c -o linked", tmp_path)
    linked, relocatable = dump_tables(tmp_path / "linked"), dump_tables(tmp_path / "code.o")
    symbols = read_symbols(tmp_path / "linked")
    assert "threaded" in labels
    for function in FUNCTIONS:
        if function not in linked:
            assert function not in labels
            continue
        assert None not in linked[function], function
        targets = set().union(*linked[function])
        if function in labels:
            assert targets == {symbols[f"label{label}"] for label in labels[function]}, function
        else:  # a table of branch instructions, to which gcc may add a test for the first case
            assert len(targets) in (15, 16) and sorted(targets) == list(range(min(targets), max(targets) + 4, 4))
        if function == "threaded" and name in ("clang-arm", "clang-thumb") and "-fno-pic" in flags:
            assert not any(relocatable[function])  # the relocations of movw and movt are not applied
        else:
            assert [len(jump or ()) for jump in relocatable[function]] == list(map(len, linked[function])), function
    assert not any(linked.get("tail_call", []) + relocatable.get("tail_call", []))


RELATIVE_JUMP = "movslq (%rdx,%rdi,4),%rax; add %rdx,%rax; jmp *%rax"
RELATIVE_TABLE = ".section .rodata; table: .long a-table, b-table, c-table, d-table"


@pytest.mark.parametrize("code, data, expected", [
    pytest.param(f"cmp $2,%rdi; ja d; lea table(%rip),%rdx; {RELATIVE_JUMP}", RELATIVE_TABLE, "abc", id="bound"),
    pytest.param(f"cmp $2,%rsi; ja d; lea table(%rip),%rdx; {RELATIVE_JUMP}", RELATIVE_TABLE, "abcd",
                 id="unrelated-comparison"),
    pytest.param(f"cmp $1,%rdi; jb d; lea table(%rip),%rdx; {RELATIVE_JUMP}", RELATIVE_TABLE, "abcd", id="lower-bound"),
    pytest.param(f"cmp $1,%rdi; test %esi,%esi; ja d; lea table(%rip),%rdx; {RELATIVE_JUMP}", RELATIVE_TABLE, "abcd",
                 id="overwritten-flags"),
    pytest.param(f"lea table(%rip),%rdx; test %esi,%esi; js 1f; cmp $1,%rdi; ja d; 1: {RELATIVE_JUMP}", RELATIVE_TABLE,
                 "abcd", id="bypassed-bound"),
    pytest.param(f"lea table(%rip),%rax; push %rax; push %rbx; call *%rsi; mov 8(%rsp),%rdx; {RELATIVE_JUMP}",
                 RELATIVE_TABLE, "abcd", id="spilled-base"),
    pytest.param("sub $4,%rdi; jae d; lea table(%rip),%rdx; movslq 16(%rdx,%rdi,4),%rax; add %rdx,%rax; jmp *%rax",
                 RELATIVE_TABLE, "abcd", id="negative-index"),
    pytest.param("lea a(%rip),%r8; test %edi,%edi; je 1f; lea c(%rip),%r8; 1: jmp *%r8", "", "ac", id="label-register"),
    pytest.param("lea a(%rip),%r8; test %edi,%edi; je 1f; mov %rsi,%r8; 1: jmp *%r8", "", None, id="label-or-argument"),
    pytest.param("and $3,%edi; lea a(%rip),%r8; lea (%rdi,%rdi,2),%rdi; add %rdi,%r8; jmp *%r8", "", "abcd",
                 id="unrolled-loop"),
    pytest.param("lea a(%rip),%r8; lea (%rdi,%rdi,2),%rdi; add %rdi,%r8; jmp *%r8", "", None, id="unbounded-stride"),
    pytest.param("and $1,%edi; lea table(%rip),%rdx; mov (%rdx,%rdi,8),%rax; sar $32,%rax; add %rdx,%rax; jmp *%rax",
                 ".section .rodata; table: .long 77, b-table, 88, d-table", "bd", id="hash-table"),
    pytest.param("cmp $2,%rdi; ja d; lea table(%rip),%rdx; lea (%rdx,%rdi,4),%rbp; movslq (%rbp),%rax; add %rdx,%rax; "
                 "jmp *%rax", RELATIVE_TABLE, "abc", id="entry-address-in-frame-pointer"),
    pytest.param("lea table(%rip),%rdx; 1: test %esi,%esi; js 3f; 2: inc %rdx; jz 1b; add $2,%rdx; js 2b; add $3,%rdx; "
                 f"jo 1b; jp 2b; call *%rsi; ud2; 3: and $1,%edi; {RELATIVE_JUMP}", RELATIVE_TABLE, "ab",
                 id="base-register-is-a-loop-counter-elsewhere"),
    pytest.param("mov slot(%rip),%rax; jmp *%rax", ".data; slot: .quad a", None, id="writable-pointer"),
])
def test_hand_written_jumps(tmp_path, code, data, expected):
    require_tools("gcc", "llvm-nm-22")
    (tmp_path / "code.s").write_text(
        f".type f,@function; f: {code}\na: inc %rax; b: inc %rax; c: inc %rax; d: ret; .size f,.-f\n{data}\n")
    run_shell("gcc -shared -nostdlib code.s -o code.so", tmp_path)
    symbols = read_symbols(tmp_path / "code.so")
    assert dump_tables(tmp_path / "code.so") == {"f": [expected and {symbols[label] for label in expected}]}


def lint_switch(tmp_path, dispatch, data, case_offset, flags, trailer=""):
    """Return the CFI rules that fire for a switch whose second case has the CFA offset `case_offset`; 16 is correct."""
    require_tools("gcc")
    (tmp_path / "code.s").write_text(f"""
        .globl _start; .type _start,@function; _start: .cfi_startproc; .cfi_undefined rip; call f; ud2
        .cfi_endproc; .size _start,.-_start
        .type f,@function; f: .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx,-16
        {dispatch}
        .La: pop %rbx; .cfi_def_cfa_offset 8; ret
        .Lb: .cfi_def_cfa_offset {case_offset}; call *%rsi; ud2
        .cfi_endproc; .size f,.-f
        {trailer}
        .section .rodata; {data}\n""")
    run_shell(f"gcc -nostdlib {flags} code.s -o out", tmp_path)
    return {finding["rule"] for finding in lint("--select=cfi-*", tmp_path / "out").findings}


BIASED_JUMP = "jmp *.Ltable-16(,%rdi,8)"
ABSOLUTE_TABLE = ".Ltable: .quad .La, .Lb"
LOAD_TARGET = "and $1,%edi; mov .Ltable(,%rdi,8),%rax"
RETPOLINE = ("call 2f; 1: pause; lfence; jmp 1b; 2: .cfi_adjust_cfa_offset 8; mov %rax,(%rsp); ret;"
             ".cfi_adjust_cfa_offset -8")
THUNK = f".type thunk,@function; thunk: .cfi_startproc; {RETPOLINE}; .cfi_endproc; .size thunk,.-thunk"
OTHER_FUNCTION = ".type g,@function; g: .cfi_startproc; inc %eax; .Lother: ret; .cfi_endproc; .size g,.-g"


@pytest.mark.parametrize("case_offset, expected", [(16, set()), (8, {"cfi-wrong-at-call"})])
@pytest.mark.parametrize("dispatch, data, flags, trailer", [
    pytest.param(f"cmp $2,%rdi; jb .La; cmp $3,%rdi; ja .La; {BIASED_JUMP}",
                 f".quad .Lother, .Lother; {ABSOLUTE_TABLE}", "-static -s", OTHER_FUNCTION, id="biased-base"),
    pytest.param(BIASED_JUMP, f".quad 1, 2; {ABSOLUTE_TABLE}", "-static -s", "", id="biased-base-without-bounds"),
    pytest.param("lea .Ltable(%rip),%rdx; lea (%rdx,%rdi,4),%rdx; movslq (%rdx),%rax; add %rdx,%rax; jmp *%rax",
                 ".Ltable: .long .La-., .Lb-.", "-static -s", "", id="relative-to-entry"),
    pytest.param(".weak absent; jmp *.Ltable(,%rdi,8); .Lc: call absent", f"{ABSOLUTE_TABLE}, .Lc", "-static -s", "",
                 id="case-calls-undefined-weak-function"),
    pytest.param(f"{LOAD_TARGET}; jmp thunk", ABSOLUTE_TABLE, "-static -s", THUNK, id="retpoline-thunk"),
    pytest.param(f"{LOAD_TARGET}; jmp __x86_indirect_thunk_rax", ABSOLUTE_TABLE, "-c", "", id="retpoline-import"),
    pytest.param(f"{LOAD_TARGET}; {RETPOLINE}", ABSOLUTE_TABLE, "-static -s", "", id="inline-retpoline"),
])
def test_row_of_a_case_is_checked(tmp_path, dispatch, data, flags, trailer, case_offset, expected):
    assert lint_switch(tmp_path, dispatch, data, case_offset, flags, trailer) == expected


@pytest.mark.parametrize("dispatch, data, trailer", [
    pytest.param("lea .Ltable(%rip),%rdx; movslq (%rdx,%rdi,4),%rax; lea (%rdx,%rcx,4),%rdx; add %rdx,%rax; jmp *%rax",
                 ".Ltable: .long .La-., .Lb-.", "", id="entry-plus-address-of-another-entry"),
    pytest.param("and $1,%edi; mov .Ltable(,%rdi,8),%rcx; jmp thunk", ABSOLUTE_TABLE, THUNK,
                 id="retpoline-for-another-register"),
])
def test_similar_jump_is_undecided(tmp_path, dispatch, data, trailer):
    assert lint_switch(tmp_path, dispatch, data, 16, "-static -s", trailer) == {"cfi-undecided"}


@pytest.mark.parametrize("referenced, expected", [("next", "ac"), ("table", None)])
def test_compressed_table_ends_at_the_next_referenced_object(tmp_path, referenced, expected):
    """`b` is in the middle of a block, so only the reference to `next` shows that the table goes on to `c`."""
    require_tools("aarch64-linux-gnu-gcc", "llvm-nm-22")
    (tmp_path / "code.s").write_text(f"""
        .type f,%function; f: adrp x1,table; add x1,x1,:lo12:table; adr x2,a; ldrb w3,[x1,x0]; add x2,x2,x3,lsl 2; br x2
        a: add x0,x0,1; b: ret; c: add x0,x0,2; d: ret; .size f,.-f
        .type g,%function; g: adrp x0,{referenced}; add x0,x0,:lo12:{referenced}; ret; .size g,.-g
        .section .rodata; table: .byte 0,1,2; next: .byte 3\n""")
    run_shell("aarch64-linux-gnu-gcc -shared -nostdlib code.s -o code.so", tmp_path)
    symbols = read_symbols(tmp_path / "code.so")
    assert dump_tables(tmp_path / "code.so") == {"f": [expected and {symbols[label] for label in expected}]}
