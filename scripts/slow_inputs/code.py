"""Huge functions for the abstract interpreter, many functions for code discovery, and deep stacks for cores."""

from pathlib import Path

from .shape import (
    assemble_object,
    emit_framed,
    emit_function,
    emit_symbol,
    link_binary,
    register_shape,
    repeat_lines,
    run_shell,
)

PUSH_AND_POP = "push %rax; .cfi_adjust_cfa_offset 8; pop %rax; .cfi_adjust_cfa_offset -8"


@register_shape(20000)
def make_rows_in_a_function(directory: Path, count: int) -> str:
    return link_binary(directory, emit_framed("f", repeat_lines(count, lambda i: PUSH_AND_POP)))


@register_shape(20000)
def make_missing_rows(directory: Path, count: int) -> str:
    return link_binary(directory, emit_framed("f", repeat_lines(count, lambda i: "push %rax; call *%rax; pop %rax")))


@register_shape(20000)
def make_missing_entry(directory: Path, count: int) -> str:
    return link_binary(
        directory, emit_symbol("f", repeat_lines(count, lambda i: "push %rax; call *%rax; pop %rax") + "ret")
    )


@register_shape(10000)
def make_early_returns(directory: Path, count: int) -> str:
    epilogue = ".cfi_remember_state; pop %rcx; .cfi_def_cfa_offset 8; ret; .cfi_restore_state"
    return link_binary(directory, emit_framed("f", repeat_lines(count, lambda i: f"call *%rax; jz 1f; {epilogue}; 1:")))


@register_shape(10000)
def make_nested_loops(directory: Path, count: int) -> str:
    return link_binary(
        directory,
        emit_framed(
            "f",
            repeat_lines(count, lambda i: f".L{i}: mov %rsp,%rsi; inc %eax")
            + repeat_lines(count, lambda i: f"mov %rdx,%rsi; {{disp32}} jz .L{count - 1 - i}"),
        ),
    )


@register_shape(10000)
def make_blocks_in_reverse(directory: Path, count: int) -> str:
    blocks = repeat_lines(count, lambda i: f".L{i + 1}: call *%rax; jmp .L{i}")
    return link_binary(directory, emit_framed("f", f"jmp .L{count}\n{blocks}.L0:"))


@register_shape(10000)
def make_stack_slots(directory: Path, count: int) -> str:
    stores = repeat_lines(count, lambda i: f"mov %rbx,{8 * i}(%rsp); jz 1f; inc %eax; 1:")
    return link_binary(
        directory,
        emit_framed(
            "f",
            f"sub ${8 * count},%rsp; .cfi_adjust_cfa_offset {8 * count}\n{stores}"
            f"add ${8 * count},%rsp; .cfi_def_cfa_offset 16",
        ),
    )


def emit_switch(table: str, cases: int) -> str:
    return (
        f"cmp ${cases - 1},%edi; {{disp32}} ja .Lout; lea {table}(%rip),%rdx; movslq (%rdx,%rdi,4),%rax\n"
        "add %rdx,%rax; jmp *%rax"
    )


def emit_jump_table(name: str, labels: list[str]) -> str:
    return f".pushsection .rodata\n{name}: .long {','.join(f'{label}-{name}' for label in labels)}\n.popsection\n"


@register_shape(10000)
def make_cases_of_a_switch(directory: Path, count: int) -> str:
    cases = repeat_lines(count, lambda i: f".L{i}: call *%rax; {{disp32}} jmp .Lout")
    return link_binary(
        directory,
        emit_framed("f", f"{emit_switch('.Lt', count)}\n{cases}.Lout:")
        + emit_jump_table(".Lt", [f".L{i}" for i in range(count)]),
    )


@register_shape(5000)
def make_switches(directory: Path, count: int) -> str:
    return link_binary(
        directory,
        emit_framed(
            "f",
            repeat_lines(
                count,
                lambda i: (
                    f"{emit_switch(f'.Lt{i}', 2)}\n.La{i}: call *%rax\n.Lb{i}:\n"
                    + emit_jump_table(f".Lt{i}", [f".La{i}", f".Lb{i}"])
                ),
            )
            + ".Lout:",
        ),
    )


@register_shape(5000)
def make_threaded_code(directory: Path, count: int) -> str:
    """Each case ends in an indirect jump to any other."""
    cases = repeat_lines(count, lambda i: f".L{i}: call *%rax; {emit_switch('.Lt', count)}")
    return link_binary(
        directory, emit_framed("f", f"{cases}.Lout:") + emit_jump_table(".Lt", [f".L{i}" for i in range(count)])
    )


@register_shape(5000)
def make_cold_fragments(directory: Path, count: int) -> str:
    parts = repeat_lines(
        count, lambda i: emit_function(f"f.cold.{i}", f".cfi_def_cfa_offset 16; call *%rax; jmp .L{i}")
    )
    return link_binary(
        directory,
        emit_framed("f", repeat_lines(count, lambda i: f"{{disp32}} jz f.cold.{i}; .L{i}:"))
        + '.section .text.unlikely,"ax"\n'
        + parts,
    )


@register_shape(5000)
def make_jumps_into_one_function(directory: Path, count: int) -> str:
    others = repeat_lines(
        count, lambda i: emit_function(f"g{i}", f"push %rax; .cfi_def_cfa_offset 16; {{disp32}} jmp .L{i}")
    )
    return link_binary(directory, emit_framed("f", repeat_lines(count, lambda i: f".L{i}: call *%rax")) + others)


@register_shape(5000)
def make_fallthrough_functions(directory: Path, count: int) -> str:
    return link_binary(
        directory, repeat_lines(count, lambda i: emit_function(f"f{i}", "inc %eax")) + emit_function("last", "ret")
    )


@register_shape(5000)
def make_functions_in_one_entry(directory: Path, count: int) -> str:
    body = "push %rax; .cfi_def_cfa_offset 16; call *%rax; pop %rax; .cfi_def_cfa_offset 8; ret"
    return link_binary(
        directory, f".cfi_startproc\n{repeat_lines(count, lambda i: emit_symbol(f'f{i}', body))}.cfi_endproc"
    )


@register_shape(5000)
def make_noreturn_calls(directory: Path, count: int) -> str:
    return link_binary(
        directory,
        repeat_lines(count, lambda i: emit_function(f"f{i}", f"push %rax; .cfi_def_cfa_offset 16; call f{i + 1}"))
        + emit_function(f"f{count}", "ud2"),
    )


@register_shape(3000)
def make_sections_of_an_object(directory: Path, count: int) -> str:
    return assemble_object(
        directory, repeat_lines(count, lambda i: f'.section .text.{i},"ax"\n' + emit_framed(f"f{i}", f"call g{i}"))
    )


def link_stripped(directory: Path, code: str) -> str:
    return link_binary(directory, f".globl _start\n{code}", flags="", link_flags="-s -e _start")


@register_shape(10000)
def make_unnamed_callees(directory: Path, count: int) -> str:
    chain = repeat_lines(count, lambda i: f".L{i}: push %rax; call .L{i + 1}; pop %rax; ret; .p2align 4")
    return link_stripped(directory, f"_start:\n{chain}.L{count}: ret")


@register_shape(10000)
def make_unnamed_callers(directory: Path, count: int) -> str:
    chain = repeat_lines(count, lambda i: f".L{i + 1}: push %rax; call .L{i}; pop %rax; ret; .p2align 4")
    return link_stripped(directory, f".L0: ret\n{chain}_start: call .L{count}; ud2")


@register_shape(10000)
def make_unnamed_by_pointer(directory: Path, count: int) -> str:
    code = repeat_lines(count, lambda i: f".L{i}: push %rax; call _start; pop %rax; ret; .p2align 4")
    return link_stripped(directory, f"_start: ud2\n{code}.data\n" + repeat_lines(count, lambda i: f".quad .L{i}"))


@register_shape(10000)
def make_unnamed_cases(directory: Path, count: int) -> str:
    cases = repeat_lines(count, lambda i: f".L{i}: call *%rax; {{disp32}} jmp .Lout")
    return link_stripped(
        directory,
        f"_start: push %rax; {emit_switch('.Lt', count)}\n.Lout: pop %rax; ret\n{cases}"
        + emit_jump_table(".Lt", [f".L{i}" for i in range(count)]),
    )


@register_shape(10000)
def make_data_among_code(directory: Path, count: int) -> str:
    return link_stripped(
        directory,
        "_start:"
        + emit_function("f", repeat_lines(count, lambda i: f"lea .L{i}(%rip),%rax") + "ret")
        + repeat_lines(count, lambda i: f".L{i}: .fill 15,1,0x50; .byte 0x06"),
    )


@register_shape(400)
def make_frames_of_a_core(directory: Path, count: int) -> str:
    """All frames are distinct, and their line rows form one sequence."""
    code = repeat_lines(count, lambda i: emit_framed(f"f{i}", "inc %eax\n" * 100 + f"call f{i + 1}")) + emit_function(
        f"f{count}", "ud2"
    )
    link_binary(directory, ".globl f0\n" + code, link_flags="-e f0")
    run_shell("gdb -nx -batch -ex run -ex 'gcore core' ./out >/dev/null 2>&1", directory)
    return "core"


@register_shape(100000)
def make_nested_jit_symbols(directory: Path, count: int) -> str:
    """Each symbol of the perf map encloses all later ones. The core's pc is on its executable stack."""
    link_binary(directory, ".globl f\n" + emit_function("f", "push $0x0b0f; jmp *%rsp"), link_flags="-e f -z execstack")
    run_shell("gdb -nx -batch -ex run -ex 'gcore core' ./out >/dev/null 2>&1", directory)
    (directory / "map").write_text(repeat_lines(count, lambda i: f"{i:x} {2 * (count - i):x} f{i}"))
    return "--jit-map map core"


@register_shape(100)
def make_tail_call_paths(directory: Path, count: int) -> str:
    """Each frame is reached through a tail call into a graph with exponentially many paths."""
    source = "volatile int v;\n" + repeat_lines(count + 1, lambda i: f"int f{i}(void), g{i}(void);")
    source += repeat_lines(
        count,
        lambda i: f"int g{i}(void) {{ return v == 1 ? g{i + 1}() : v == 2 ? g{i // 2}() : f{i + 1}(); }}"
        f"int f{i}(void) {{ return g{i}() + 1; }}",
    )
    source += f"int g{count}(void) {{ return 0; }} int f{count}(void) {{ __builtin_trap(); }}"
    run_shell("gcc -g -O2 -fno-inline -fno-ipa-pure-const -nostdlib -static -e f0 -xc - -o out", directory, source)
    run_shell("gdb -nx -batch -ex run -ex 'gcore core' ./out >/dev/null 2>&1", directory)
    return "core"
