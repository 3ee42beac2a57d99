"""Variable coverage metrics, location checks against the machine code, and variables in --at."""

import json
import re

import pytest
from harness import TESTDATA, lint, require_tools, run_dwlint, run_shell

RULES = {"location-clobbered", "location-wrong-slot", "line-prologue-early"}
ARCHITECTURES = ["x86_64-linux-gnu", "i686-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf", "riscv64-linux-gnu"]
RAX, RBX, RSI, RBP, RSP_PLUS, FBREG, CFA = 0x50, 0x53, 0x54, 0x56, 0x77, 0x91, 0x9C
PIECE, STACK_VALUE, ENTRY_VALUE, UNINITIALISED = 0x93, 0x9F, 0xF3, 0xF0
PARAMETER, LOCAL = 0x05, 0x34


def compile_c(directory, command, source):
    require_tools(command.split()[0])
    (directory / "v.c").write_text(source)
    run_shell(f"{command} -shared -fPIC -nostdlib v.c -o lib.so", directory)
    return directory / "lib.so"


def assemble_library(directory, location, body="call import@PLT", end=".Lend", tag=PARAMETER, size=8, base=CFA,
                     blocks=0,
                     is_listed=True):
    """A function with 32 bytes of frame that saves rbx, and a variable `n` that is at `location` from .Lbody on."""
    expression = ", ".join(map(str, location))
    form, value = (0x17, ".long .debug_loc") if is_listed else (0x18, f".byte {len(location)}, {expression}")
    (directory / "v.s").write_text(f"""
        .file 1 "v.c"
        .text
        .type victim, @function
    victim: .loc 1 1
        .cfi_startproc
        push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16
        sub $16, %rsp; .cfi_def_cfa_offset 32
    .Lbody: {body}
    .Lreturned: add $16, %rsp; .cfi_def_cfa_offset 16
        pop %rbx; .cfi_def_cfa_offset 8
        ret
        .cfi_endproc
    .Lend: .size victim, . - victim
    preserves: mov $1, %eax; ret
    writes: xor %esi, %esi; ret
    reloads: push %rsi; call import@PLT; pop %rsi; ret
        .irp name, preserves, writes, reloads
        .type \\name, @function
        .endr

        .section .debug_abbrev
        .byte 1, 0x11, 1, 0x03, 0x08, 0x10, 0x17, 0x11, 0x01, 0x12, 0x06, 0, 0
        .byte 2, 0x2e, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x06, 0x40, 0x18, 0, 0
        .byte 3, {tag}, 0, 0x03, 0x08, 0x49, 0x13, 0x02, {form}, 0, 0
        .byte 4, 0x13, 0, 0x0b, 0x0b, 0, 0
        .byte 5, 0x0b, 1, 0, 0, 0
        .section .debug_info
    .Lunit: .long .Lunit_end - . - 4; .short 4; .long .debug_abbrev; .byte 8
        .byte 1; .asciz "v.c"; .long .debug_line; .quad victim; .long .Lend - victim
    .Ltype: .byte 4, {size}
        .byte 2; .asciz "victim"; .quad victim; .long .Lend - victim; .byte 1, {base}
        .fill {blocks}, 1, 5
        .byte 3; .asciz "n"; .long .Ltype - .Lunit; {value}
        .fill {blocks} + 2, 1, 0
    .Lunit_end:
        .section .debug_loc
        .quad .Lbody - victim, {end} - victim; .short {len(location)}; .byte {expression}
        .quad 0, 0
        .section .debug_line
        .section .note.GNU-stack
    """)
    run_shell("x86_64-linux-gnu-gcc -shared -nostdlib v.s -o lib.so", directory)
    return directory / "lib.so"


def get_messages_and_excuses(path):
    """Return the finding messages and the excuse ids of RULES for `path`."""
    report = lint(path)
    return ([finding["message"] for finding in report.findings if finding["rule"] in RULES],
            [excuse["id"] for excuse in report.file["excused"] if excuse["rule"] in RULES])


def encode_sleb128_byte(number):
    return number & 0x7F


@pytest.mark.parametrize("expected_text, location, overrides", [
    ("uses caller-saved rsi", [RSI], {}),
    ("uses caller-saved rsi", [RBX, PIECE, 4, RSI, PIECE, 4], {}),
    ("uses caller-saved rsi", [0x74, 8, STACK_VALUE], {}),
    ("uses caller-saved rsi", [RSI], {"body": "call writes"}),
    ("uses caller-saved rsi", [RSI], {"body": "call *%rdx; call *%rbx"}),
    ("uses caller-saved rsi", [FBREG, 0], {"base": RSI}),
    ("uses caller-saved rsi", [RSI], {"body": "call import@PLT; xor %esi, %esi; add %rsi, %rax"}),
    ("uses caller-saved rsi", [RSI], {"body": "call writes; add %rdi, %rax"}),
    ("uses caller-saved rsi", [RSI], {"body": "call import@PLT; inc %eax", "tag": LOCAL, "is_listed": False}),
    ("uses caller-saved rsi", [RSI],
     {"body": "mov $1, %esi; call import@PLT; mov $2, %esi", "tag": LOCAL, "is_listed": False}),
    # The branch targets the middle of an instruction, and only that path sets the register before the call.
    ("uses caller-saved rsi", [RSI], {"body": "jz 1f + 1; 1: .byte 0xb0, 0xb8; mov %eax, %esi; nop; nop; nop; nop; "
                                      "call import@PLT; mov $2, %esi", "tag": LOCAL, "is_listed": False}),
    ("still has the caller's value", [FBREG, encode_sleb128_byte(-8)], {"base": RBP}),
    ("the return address", [FBREG, encode_sleb128_byte(-8)], {}),
    ("the caller's rbx", [FBREG, encode_sleb128_byte(-12)], {}),
    ("the caller's rbx", [RSP_PLUS, 16], {"body": "xor %eax, %eax"}),
    ("below the stack pointer", [FBREG, encode_sleb128_byte(-40)], {}),
])
def test_a_wrong_location_gives_one_finding(tmp_path, expected_text, location, overrides):
    (message,), _ = get_messages_and_excuses(assemble_library(tmp_path, location, **overrides))
    assert expected_text in message


@pytest.mark.parametrize("location, overrides", [
    ([RBX], {}),
    ([RSI], {"end": ".Lreturned"}),
    ([ENTRY_VALUE, 1, RSI, STACK_VALUE], {}),
    ([FBREG, encode_sleb128_byte(-32)], {}),
    ([FBREG, 0], {}),  # an argument on the stack
    ([FBREG, encode_sleb128_byte(-8), STACK_VALUE], {}),  # an address value, not a stack slot
    ([FBREG, encode_sleb128_byte(-40)], {"body": "xor %eax, %eax"}),  # the red zone
])
def test_correct_location(tmp_path, location, overrides):
    assert get_messages_and_excuses(assemble_library(tmp_path, location, **overrides)) == ([], [])


@pytest.mark.parametrize("expected_id, location, overrides", [
    ("no-clobber-found", [RSI], {"body": "call preserves"}),
    ("no-clobber-found", [RSI], {"body": "call reloads"}),
    ("call-may-not-return", [RSI], {"body": "jz .Lreturned; call import@PLT"}),
    ("call-result-register", [RAX], {}),
    ("custom-calling-convention", [RSI], {"body": "lea victim(%rip), %rax; call *(%rax)"}),
    ("custom-calling-convention", [RSI], {"body": "call import@PLT; imul %rdi, %rax"}),
    ("uninitialized-variable", [RSI, UNINITIALISED], {}),
    ("assigned-after-call", [RSI], {"body": "call import@PLT; mov $2, %esi", "tag": LOCAL, "is_listed": False}),
    ("zero-size-variable", [FBREG, encode_sleb128_byte(-16)], {"size": 0}),
    ("variable-in-frame-record", [FBREG, encode_sleb128_byte(-8)], {"tag": LOCAL}),
])
def test_undecidable_location_is_excused(tmp_path, expected_id, location, overrides):
    messages, excuse_ids = get_messages_and_excuses(assemble_library(tmp_path, location, **overrides))
    assert messages == [] and excuse_ids == [expected_id]


@pytest.mark.parametrize("target", ARCHITECTURES)
@pytest.mark.parametrize("offset, expected_text", [(None, None), (-4, "which holds"), (16, "caller's frame")])
def test_wrong_frame_offset_on_each_architecture(tmp_path, target, offset, expected_text):
    require_tools(f"{target}-gcc")
    (tmp_path / "v.c").write_text("void use(int *); void victim(void) { int n = 1; use(&n); }")
    text = run_shell(f"{target}-gcc -g -dA -fPIC -S v.c -o -", tmp_path)
    if offset:
        offset -= 8 * (offset < 0 and "aarch64" in target) * 3  # its frame record is at the bottom
        text = re.sub(r"(?<=DW_OP_fbreg\n).*", f".sleb128 {offset}", text)
    (tmp_path / "v.s").write_text(text)
    run_shell(f"{target}-gcc -shared -nostdlib v.s -o lib.so", tmp_path)
    messages, _ = get_messages_and_excuses(tmp_path / "lib.so")
    assert [expected_text in message for message in messages] == [True] if expected_text else messages == []


@pytest.mark.parametrize("local", ["long n[4]", "int n[2][4]", "struct { long a, b, c, d; } n"])
@pytest.mark.parametrize("shift", [0, 8])
def test_local_overlaps_a_register_save_slot(tmp_path, local, shift):
    (tmp_path / "v.c").write_text(f"void use(void *); void victim(void) {{ {local}; use(&n); }}")
    text = run_shell("x86_64-linux-gnu-gcc -g -dA -fPIC -S v.c -o -", tmp_path)
    (tmp_path / "v.s").write_text(re.sub(r"(?<=DW_OP_fbreg\n).*", rf"\g<0> + {shift}", text))
    run_shell("x86_64-linux-gnu-gcc -c v.s", tmp_path)
    messages, _ = get_messages_and_excuses(tmp_path / "v.o")
    assert ["extends into the save slot of the caller's rbp" in message for message in messages] == [True] * bool(shift)


@pytest.mark.parametrize("command, source", [
    ("clang-22 --target=arm-linux-gnueabihf", "int f(int n) { return n * 3; }"),
    ("clang-22 --target=x86_64-linux-gnu -mstackrealign", "long f(long n) { return n * 3; }"),
    ("x86_64-linux-gnu-gcc -fsplit-stack", "long f(long n) { return n * 3; }"),
    ("x86_64-linux-gnu-gcc -pg -mfentry", "long f(long n) { return n * 3; }"),
    ("clang-22 --target=x86_64-linux-gnu -O2",
     "long f(long a, long b, void (__attribute__((ms_abi)) *g)(void)) { g(); return a * b; }"),
    ("clang-22 --target=aarch64-linux-gnu -O2",
     "__attribute__((preserve_most)) void g(void); long f(long a, long b) { g(); return a * b; }"),
    ("x86_64-linux-gnu-gcc -O2",
     'long g(void); void f(void) { long a = g(); register long n asm("r8") = a; asm volatile("" :: "r"(n)); }'),
])
def test_valid_code_has_no_findings(tmp_path, command, source):
    require_tools(command.split()[0])
    (tmp_path / "v.c").write_text(source)
    run_shell(f"{command} -g -c v.c", tmp_path)
    assert get_messages_and_excuses(tmp_path / "v.o")[0] == []


@pytest.mark.parametrize("type_name", ["int", "char", "long"])
@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "aarch64-linux-gnu", "riscv64-linux-gnu"])
def test_prologue_end_at_function_entry(tmp_path, target, type_name):
    require_tools("clang-22")
    (tmp_path / "v.c").write_text(f"void use(void); void victim({type_name} n) {{ n = 2; use(); }}")
    good = run_shell(f"clang-22 --target={target} -g -S v.c -o -", tmp_path)
    bad = good.replace("prologue_end", "").replace(".cfi_startproc", ".cfi_startproc\n.loc 0 1 0 prologue_end")
    for text, count in ((good, 0), (bad, 1)):
        (tmp_path / "v.s").write_text(text)
        run_shell(f"clang-22 --target={target} -c v.s", tmp_path)
        assert len(lint(tmp_path / "v.o").get_findings("line-prologue-early")) == count


def test_go_findings_are_limited_to_clobbered_registers(tmp_path):
    require_tools("go")
    run_shell(f"GOCACHE=$PWD/cache GOFLAGS= go build -o app '{TESTDATA}/healthy/g.go'", tmp_path)
    report = lint(tmp_path / "app")
    assert len(report.get_findings("location-clobbered")) * 100 < report.file["coverage"]["debug_info"]["covered"]
    assert report.get_findings("location-wrong-slot") == []


@pytest.mark.parametrize("compiler", ["gcc -Og", "gcc -O2 -gdwarf-4", "clang-22 -O2"])
def test_metrics_match_llvm_dwarfdump(tmp_path, compiler):
    require_tools("llvm-dwarfdump-22", compiler.split()[0])
    run_shell(f"S='{TESTDATA}/healthy'; {compiler} -g $S/m.c $S/a.c $S/b.c $S/d.c -o app", tmp_path)
    llvm_statistics = json.loads(run_shell("llvm-dwarfdump-22 --statistics app", tmp_path))
    coverage = lint(tmp_path / "app").file["coverage"]
    for metric, name in (("variables", "local_vars"), ("parameters", "params")):
        assert coverage[metric] == {
            "covered": llvm_statistics[f"sum_all_{name}(#bytes in parent scope covered by DW_AT_location)"],
            "total": llvm_statistics[f"sum_all_{name}(#bytes in parent scope)"]}
    assert coverage["inlined"] == {"covered": llvm_statistics["#bytes within inlined functions"],
                                   "total": llvm_statistics["#bytes within functions"]}


@pytest.mark.parametrize("blocks", [1, 3])
def test_local_in_a_block_without_ranges_uses_the_enclosing_scope(tmp_path, blocks):
    plain = lint(assemble_library(tmp_path, [RBX], tag=LOCAL)).file["coverage"]["variables"]
    nested = lint(assemble_library(tmp_path, [RBX], tag=LOCAL, blocks=blocks)).file["coverage"]["variables"]
    assert nested == plain and plain["total"] > 0


@pytest.mark.parametrize("flags, source, status", [
    ("", "int f(int n) { return n; }", 0),
    ("-O2 -gdwarf-4 -gstrict-dwarf", "int g(void); int f(int n) { return g() + g(); }", 1),
    ("", "int f(void) { return 1; }", 0),
    ("-g0", "int f(int n) { return n; }", 2),
])
def test_min_coverage_of_parameters(tmp_path, flags, source, status):
    path = compile_c(tmp_path, f"gcc -g {flags}", source)
    assert run_dwlint("--ignore=debug-info-missing", "--min-coverage=parameters=100", path).returncode == status


def test_at_lists_the_variables_in_scope(tmp_path):
    path = compile_c(tmp_path, "x86_64-linux-gnu-gcc -g -O1", """
        long use(void *);
        long f(long n) { const int k = 7; long later = use(&n); { long inner; use(&inner); } return later + k; }""")
    (lookup_result,) = lint("--at=f", path).json["at"]
    assert [entry["text"] for entry in lookup_result["variables"]] == [
        "parameter n: in rdi", "local k: a constant", "local later: optimised out"]
    assert re.search(r"^  variables .* parameter n: in rdi$", run_dwlint("--at=f", path).stdout, re.M)


def test_at_lists_the_pieces(tmp_path):
    path = assemble_library(tmp_path, [RBX, PIECE, 2, PIECE, 2, FBREG, encode_sleb128_byte(-32), PIECE, 4])
    (lookup_result,) = lint("--at=victim+5", path).json["at"]
    assert lookup_result["variables"][0]["text"] == "parameter n: in rbx, then optimised out, then at CFA-32"
