"""Validates the analysis: the state that it derives must hold at every step of a real execution.

qemu logs the registers before each instruction. A shadow stack, built only from that log and the
symbols, gives the actual CFA and the registers at each function's entry.
"""

import re
from dataclasses import dataclass, replace

import pytest
from derived_plans import REGISTER_PLUS_OFFSET, derive_plans, find_row
from harness import TESTDATA, lint, require_tools, run_shell
from machine_code import CFI_RULES, disassemble, dump_code
from architectures import load_architectures

ARCHITECTURES = load_architectures()
FRAMES = TESTDATA / "code/frames.cc"
FREESTANDING = "-fno-exceptions -fasynchronous-unwind-tables"
# After an epilogue in the middle of a function, clang 22 emits `.cfi_def_cfa_register 4294967294` for rbp.
CLANG_X32_ERRORS = [("frame-malformed", "t_alloca"), ("frame-malformed", "t_variable_array")]


@dataclass
class ShadowFrame:
    function: str
    cfa: int
    registers: dict


def trace_registers(directory, architecture, code):
    """Run the program in qemu, and return the registers before each executed instruction of `code`."""
    qemu_help = run_shell(f"{architecture.qemu} -h", directory)
    step_option = "-one-insn-per-tb" if "-one-insn-per-tb" in qemu_help else "-singlestep"
    program = architecture.make_runnable(directory / "out")
    run_shell(f"{architecture.qemu} {step_option} -d cpu,nochain -dfilter {min(code):#x}..{max(code):#x} "
              f"-D log '{program}'", directory)
    return architecture.read_states((directory / "log").read_text())


def update_shadow_stack(stack, instruction, registers, architecture):
    """Return the current frame. A frame ends at a return, at a tail call, or when an exception unwinds it."""
    function = instruction.function.removesuffix(".cold")
    lowest_cfa = registers[architecture.sp] + architecture.entry_cfa_offset
    if instruction.is_entry and function == instruction.function:
        stack.append(ShadowFrame(function, lowest_cfa, registers))
    while stack[-1].function != function or stack[-1].cfa < lowest_cfa:
        stack.pop()
    is_return = re.match(architecture.return_pattern, f"{instruction.mnemonic} {instruction.operands}")
    if is_return and architecture.evaluate_condition(instruction, registers) is not False:
        return stack.pop()
    return stack[-1]


def build_program(directory, architecture, compiler, arguments):
    require_tools(architecture.compilers[compiler].split()[0], architecture.compilers["gcc"].split()[0],
                  architecture.qemu.split()[0])
    if architecture.startup_code:
        (directory / "start.s").write_text(f".globl _start; _start: {architecture.startup_code}\n")
        arguments += f" {FREESTANDING} -nostdlib -static start.s"
    run_shell(f"{architecture.compilers[compiler]} -no-pie {arguments} -o out", directory)
    return directory / "out"


def verify_execution(out, architecture, expected_errors=()):
    """Check each step against the states and the derived rows, and lint the CFI. Return the executed functions."""
    code = {i.address: i for i in architecture.filter_instructions(disassemble(out, architecture.objdump_options))
            if re.match(r"t_|main|_ZN5Guard", i.function)}
    derived = {address: dict(fact.split("=") for fact in facts) for address, facts in dump_code("states", out).items()}
    rows = derive_plans(out).rows

    stack, executed_functions = [], set()
    for registers in trace_registers(out.parent, architecture, code):
        instruction = code.get(registers[architecture.pc])
        if not instruction:
            continue
        frame = update_shadow_stack(stack, instruction, registers, architecture)
        executed_functions.add(frame.function)
        text = f"{instruction.mnemonic} {instruction.operands}"
        if "nop" in instruction.mnemonic or re.match(architecture.padding_pattern, text):
            continue
        if instruction.address not in derived and architecture.evaluate_condition(instruction, registers) is not None:
            continue  # within a conditional epilogue
        facts = {name: fact for name, fact in derived[instruction.address].items() if name in registers}
        for name, fact in facts.items():
            expected = frame.registers[name] if fact == "entry" else frame.cfa + int(fact)
            assert registers[name] == expected, (instruction, name, fact)
        # A realigned frame may have its CFA only in memory, which the log does not show.
        assert set(facts.values()) - {"entry"} or frame.function in architecture.realigning_functions, instruction
        cfa_rule = find_row(rows, instruction.address).get("cfa", "")
        if match := REGISTER_PLUS_OFFSET.fullmatch(cfa_rule):
            assert registers[match[1]] + int(match[2]) == frame.cfa, (instruction, cfa_rule)
        else:
            assert frame.function in architecture.realigning_functions, (instruction, cfa_rule)

    assert [(error["rule"], error["symbol"]) for error in lint(CFI_RULES, out).errors] == list(expected_errors)
    return executed_functions


@pytest.mark.parametrize("level", range(4), ids="O{}".format)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_derived_frames_match_execution(tmp_path, arch, compiler, level):
    architecture = ARCHITECTURES[arch]
    hardening = f"-fstack-clash-protection {architecture.hardening_flags}" if level % 2 else ""
    out = build_program(tmp_path, architecture, compiler, f"-g -O{level} {hardening} '{FRAMES}'")
    expected_errors = CLANG_X32_ERRORS if (arch, compiler) == ("x32", "clang") and level else ()
    executed_functions = verify_execution(out, architecture, expected_errors)
    source = FRAMES.read_text()
    if architecture.startup_code:
        source = source.partition("#if __cpp_exceptions")[0]
    assert executed_functions >= set(re.findall(r"^TEST \w+ (t_\w+)", source, re.M))


@pytest.mark.parametrize("arch", ["x32", "riscv32"])
def test_corrupt_cfi_fails_the_check(tmp_path, arch):
    architecture = ARCHITECTURES[arch]
    require_tools(architecture.compilers["gcc"].split()[0])
    text = run_shell(f"{architecture.compilers['gcc']} -O2 {FREESTANDING} -S '{FRAMES}' -o -", tmp_path)
    (tmp_path / "corrupt.s").write_text(text.replace("cfi_def_cfa_offset ", "cfi_def_cfa_offset 64+"))
    out = build_program(tmp_path, architecture, "gcc", "corrupt.s")
    with pytest.raises(AssertionError, match="cfi-wrong"):
        verify_execution(out, architecture)


@pytest.mark.parametrize("arch", ["x32", "riscv32"])
def test_execution_with_different_frames_fails_the_check(tmp_path, arch):
    """The program that runs has a larger array than the one that is analysed, in code of the same size."""
    (tmp_path / "other").mkdir()
    (tmp_path / "other/frames.cc").write_text(FRAMES.read_text().replace("large[400000]", "large[400064]"))
    architecture = ARCHITECTURES[arch]
    other = architecture.make_runnable(build_program(tmp_path / "other", architecture, "gcc", "-O2 frames.cc"))
    out = build_program(tmp_path, architecture, "gcc", f"-O2 '{FRAMES}'")
    with pytest.raises(AssertionError, match="t_large"):
        verify_execution(out, replace(architecture, make_runnable=lambda _: other))
