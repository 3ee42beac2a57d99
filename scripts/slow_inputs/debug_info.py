"""Units, scopes, variables, macros and name indexes."""

from pathlib import Path

from .shape import (
    LINK,
    assemble_object,
    emit_framed,
    emit_function,
    emit_symbol,
    link_binary,
    register_shape,
    repeat_lines,
    run_shell,
)

STREAMED_UNITS = 10000

UNIT, FUNCTION, INLINABLE, INLINED, VARIABLE, LISTED, MACRO_UNIT, LOCAL = range(1, 9)
ABBREVIATIONS = f"""
.section .debug_abbrev,"",@progbits
.byte {UNIT},0x11,1, 3,8, 0x1b,8, 0x25,8, 0x13,0xb, 0x11,1, 0x12,6, 0x10,0x17, 0,0
.byte {FUNCTION},0x2e,1, 3,8, 0x3a,0xf, 0x3b,0xf, 0x11,1, 0x12,6, 0x40,0x18, 0,0
.byte {INLINABLE},0x2e,0, 3,8, 0x3a,0xf, 0x3b,0xf, 0x20,0xb, 0,0
.byte {INLINED},0x1d,1, 0x31,0x10, 0x58,0xf, 0x59,0xf, 0x11,1, 0x12,6, 0,0
.byte {VARIABLE},0x05,0, 3,8, 2,0x18, 0,0
.byte {LISTED},0x34,0, 3,8, 2,0x17, 0,0
.byte {MACRO_UNIT},0x11,0, 3,8, 0x10,0x17, 0x79,0x17, 0,0
.byte {LOCAL},0x34,0, 3,8, 2,0x18, 0,0
.byte 0
"""


def emit_pc_range(start: str, end: str) -> str:
    return f".quad {start}; .long {end}-{start}\n"


def emit_raw_unit(dies: str) -> str:
    return f'.section .debug_info,"",@progbits\n.long 9f-8f\n8: .short 4; .long 0; .byte 8\n{dies}\n9:\n'


def emit_unit(children: str, start: str = ".Lstart", end: str = ".Lend", lines: str = "0") -> str:
    return emit_raw_unit(
        f'.byte {UNIT}; .asciz "a.c","/","GNU C17 12.2.0 -O2"; .byte 12\n'
        f"{emit_pc_range(start, end)}.long {lines}\n{children}\n.byte 0"
    )


def emit_subprogram(name: str, start: str, end: str, line: int = 1, file: int = 1) -> str:
    """The caller appends the children and a null DIE. The frame base is the CFA."""
    return f'.byte {FUNCTION}; .asciz "{name}"; .uleb128 {file},{line}\n{emit_pc_range(start, end)}.byte 1,0x9c\n'


def emit_with_dwarf(code: str, dies: str) -> str:
    return f'.file 1 "a.c"\n.text\n.Lstart:\n{code}.Lend:\n{ABBREVIATIONS}{emit_unit(dies)}'


def link_one_function(directory: Path, body: str, children: str, more_dies: str = "", more: str = "") -> str:
    dies = f"{emit_subprogram('f', 'f', '.Lend')}{children}\n.byte 0\n{more_dies}"
    return link_binary(directory, emit_with_dwarf(".loc 1 1\n" + emit_framed("f", body), dies) + more, flags="")


def emit_line_table(i: int) -> str:
    """A line table at local label 5 that maps function `i` to line i + 1."""
    return f""".section .debug_line,"",@progbits
               5: .long 2f-1f; 1: .short 4; .long 4f-3f
               3: .byte 1,1,1,-5,14,13,0,1,1,1,1,0,0,0,1,0,0,1,0; .asciz "a.c"; .byte 0,0,0,0
               4: .byte 0,9,2; .quad f{i}; .byte 3; .sleb128 {i}; .byte 1,2,1,0,1,1; 2:"""


def emit_function_unit(i: int, children: str = "") -> str:
    """Function `i`, with a unit and a line table of its own."""
    unit = emit_unit(children, f"f{i}", f"(f{i}+1)", "5b")
    return f""".text\n{emit_function(f"f{i}", "ret")}{emit_line_table(i)}\n{unit}"""


@register_shape(10000)
def make_rows_without_dies(directory: Path, count: int) -> str:
    return "--format=json " + link_binary(directory, ABBREVIATIONS + repeat_lines(count, emit_function_unit), flags="")


@register_shape(10000)
def make_units_listed(directory: Path, count: int) -> str:
    units = repeat_lines(
        count, lambda i: emit_function_unit(i, emit_subprogram("f", f"f{i}", f"(f{i}+1)", i + 1) + ".byte 0")
    )
    return "--by-unit " + link_binary(directory, ABBREVIATIONS + units, flags="")


@register_shape(6600)
def make_dwo_files(directory: Path, count: int) -> str:
    """At ten times the count, the files exceed vm.max_map_count. They are padded because small ones are not mapped."""
    placeholder = 0x1122334455667788
    template = (
        directory
        / assemble_object(
            directory,
            f"""
        .section .debug_abbrev.dwo,"e",@progbits; .byte 1,0x11,0,3,8,0,0,0
        .section .debug_info.dwo,"e",@progbits
        .long 2f-1f; 1: .short 5; .byte 5,8; .long 0; .quad {placeholder}
        .byte 1; .asciz "a.c"; 2:""",
            "",
        )
    ).read_bytes()
    for i in range(count):
        with open(directory / f"{i}.dwo", "wb") as file:
            file.write(template.replace(placeholder.to_bytes(8, "little"), (i + 1).to_bytes(8, "little")))
            file.truncate(70000)
    skeletons = repeat_lines(
        count,
        lambda i: f'.long 2f-1f; 1: .short 5; .byte 4,8; .long 0; .quad {i + 1}; .byte 1\n.asciz "{i}.dwo","."; 2:',
    )
    return link_binary(
        directory,
        f"""{emit_function("f", "ret")}.section .debug_abbrev,"",@progbits
                            .byte 1,0x4a,0,0x76,8,0x1b,8,0,0,0; .section .debug_info,"",@progbits\n{skeletons}""",
        "",
    )


def emit_calls(count: int) -> str:
    return repeat_lines(count, lambda i: f".loc 1 {i + 2}\n.L{i}: call *%rax") + f".L{count}:"


def emit_fbreg(offset: int) -> str:
    return f".byte 0x91; .sleb128 {offset}"


@register_shape(10000)
def make_variables_in_slots(directory: Path, count: int) -> str:
    stores = repeat_lines(count, lambda i: f"mov %rdi,{8 * i}(%rsp)")
    body = (
        f"sub ${8 * count},%rsp; .cfi_adjust_cfa_offset {8 * count}\n{stores}.loc 1 1 prologue_end\n"
        f"{emit_calls(count)} add ${8 * count},%rsp; .cfi_def_cfa_offset 16"
    )
    return link_one_function(
        directory,
        body,
        repeat_lines(count, lambda i: f'.byte {VARIABLE}; .asciz "v"; .byte 2f-1f; 1: {emit_fbreg(-24 - 8 * i)}; 2:'),
    )


def emit_location_list(entries: str) -> str:
    return (
        f'.pushsection .debug_loc,"",@progbits\n7:\n{entries}\n.quad 0,0\n.popsection\n'
        f'.byte {LISTED}; .asciz "v"; .long 7b'
    )


def emit_register_entry(start: str, end: str, register: int) -> str:
    return f".quad {start}-f,{end}-f; .short 1; .byte {0x50 + register}"


@register_shape(10000)
def make_variables_in_registers(directory: Path, count: int) -> str:
    """Each variable is live from its own instruction to the only call."""
    body = repeat_lines(count, lambda i: f".L{i}: inc %eax") + f".L{count}: call *%rax"
    return link_one_function(
        directory,
        body,
        repeat_lines(
            count,
            lambda i: emit_location_list(
                emit_register_entry(f".L{count - 1 - i}", f".L{count}", (0, 1, 2, 4, 5)[i % 5])
            ),
        ),
    )


@register_shape(10000)
def make_variables_across_calls(directory: Path, count: int) -> str:
    return link_one_function(
        directory,
        emit_calls(count),
        repeat_lines(count, lambda i: emit_location_list(emit_register_entry(f".L{count - 1 - i}", f".L{count}", 4))),
    )


@register_shape(10000)
def make_long_location_list(directory: Path, count: int) -> str:
    return link_one_function(
        directory,
        emit_calls(count),
        emit_location_list(
            repeat_lines(count, lambda i: emit_register_entry(f".L{i}", f".L{i + 1}", 3 if i % 2 else 12))
        ),
    )


@register_shape(10000)
def make_variables_in_one_entry(directory: Path, count: int) -> str:
    """One FDE covers all functions, and each has a variable that its call clobbers."""
    body = "push %rax; .cfi_def_cfa_offset 16; call *%rax; inc %eax; pop %rax; .cfi_def_cfa_offset 8; ret"
    code = repeat_lines(count, lambda i: f".loc 1 {i + 1}\n" + emit_symbol(f"f{i}", body) + f".Le{i}:")
    dies = repeat_lines(
        count,
        lambda i: (
            emit_subprogram(f"f{i}", f"f{i}", f".Le{i}", i + 1)
            + emit_location_list(emit_register_entry(f"f{i}", f".Le{i}", 4))
            + "\n.byte 0"
        ),
    )
    return link_binary(directory, emit_with_dwarf(f"f: .cfi_startproc\n{code}.cfi_endproc\n", dies), flags="")


@register_shape(10000)
def make_late_variables_in_one_entry(directory: Path, count: int) -> str:
    """Like make_variables_in_one_entry, but each variable has a single location and is assigned after the call."""
    body = "push %rax; .cfi_def_cfa_offset 16; call *%rbx; mov $1,%esi; pop %rax; .cfi_def_cfa_offset 8; ret"
    code = repeat_lines(count, lambda i: f".loc 1 {i + 1}\n" + emit_symbol(f"f{i}", body) + f".Le{i}:")
    dies = repeat_lines(
        count,
        lambda i: emit_subprogram(f"f{i}", f"f{i}", f".Le{i}", i + 1) + f'.byte {LOCAL}; .asciz "v"; .byte 1,0x54, 0',
    )
    return link_binary(directory, emit_with_dwarf(f"f: .cfi_startproc\n{code}.cfi_endproc\n", dies), flags="")


@register_shape(10000)
def make_variable_in_overlapping_code(directory: Path, count: int) -> str:
    """A branch into the middle of an instruction gives two instruction streams that never resynchronise."""
    body = (
        f"push %rax; .cfi_def_cfa_offset 16; jz 1f + 1; 1: .fill {5 * count}, 1, 0xb8; .fill 8, 1, 0x90\n"
        "call *%rbx; mov $1,%esi; pop %rax; .cfi_def_cfa_offset 8; ret"
    )
    code = f".loc 1 1\n.cfi_startproc\n{emit_symbol('f', body)}.Le: .cfi_endproc\n"
    dies = emit_subprogram("f", "f", ".Le", 1) + f'.byte {LOCAL}; .asciz "v"; .byte 1,0x54, 0'
    return link_binary(directory, emit_with_dwarf(code, dies), flags="")


def link_with_shared_name(directory: Path, count: int, form: int, value: str) -> str:
    """Each function's abstract origin is the same declaration, whose name is as long as all their DIEs."""
    name = f".fill {50 * count}, 1, 0x6e; .byte 0"
    abbreviations = f".byte 20,0x2e,0, 3,{form}, 0x3a,0xf, 0x3b,0xf, 0,0, 21,0x2e,0, 0x31,0x10, 0x11,1, 0x12,6, 0,0"
    dies = f".Lorigin: .byte 20; {value.format(name=name)}; .byte 1,1\n" + repeat_lines(
        count, lambda i: f".byte 21; .long .Lorigin; {emit_pc_range(f'f{i}', f'(f{i}+1)')}"
    )
    code = ".loc 1 1\n.cfi_startproc\n" + repeat_lines(count, lambda i: emit_symbol(f"f{i}", "ret")) + ".cfi_endproc\n"
    text = emit_with_dwarf(code, dies).replace(
        ABBREVIATIONS, ABBREVIATIONS.replace("\n.byte 0\n", f"\n{abbreviations}, 0\n")
    )
    return link_binary(directory, f'{text}.section .debug_str,"",@progbits\n{name}\n', flags="")


@register_shape(20000, statuses=(2,))
def make_functions_sharing_an_inline_name(directory: Path, count: int) -> str:
    return link_with_shared_name(directory, count, 0x08, "{name}")


@register_shape(20000, statuses=(2,))
def make_functions_sharing_a_string(directory: Path, count: int) -> str:
    return link_with_shared_name(directory, count, 0x0E, ".long 0")


def link_streamed(directory: Path, count: int, last: str) -> str:
    """Small units, in a compressed section that is large enough to be scanned during decompression.

    Each has a function without CFI, whose finding forces a reload of the unit.
    """

    def emit_streamed_unit(i: int) -> str:
        code = emit_pc_range(f"f{i}", f"(f{i}+5)")
        return f""".text\n{emit_symbol(f"f{i}")}.section .debug_abbrev,"",@progbits
                   6: .byte 1,0x11,1, 0x11,1, 0x12,6, 0x10,0x17, 0,0, 2,0x2e,0, 3,8, 0x11,1, 0x12,6, 0,0, 0
                   {emit_line_table(i)}
                   .section .debug_info,"",@progbits
                   .long 9f-8f; 8: .short 4; .long 6b; .byte 8,1; {code}.long 5b; .byte 2; .asciz "f{i}"; {code}
                   .fill {(33 << 20) // STREAMED_UNITS},1,0; 9:"""

    return "--format=json " + link_binary(
        directory, repeat_lines(count, emit_streamed_unit) + last, "", "--compress-debug-sections=zlib"
    )


@register_shape(STREAMED_UNITS)
def make_streamed_units(directory: Path, count: int) -> str:
    return link_streamed(directory, count, "")


@register_shape(STREAMED_UNITS)
def make_stream_fallback(directory: Path, count: int) -> str:
    return link_streamed(directory, count, ".byte 0")


def emit_abstract_instance(i: int, line: int, file: int = 1) -> str:
    return f'.Li{i}: .byte {INLINABLE}; .asciz "g{i}"; .uleb128 {file},{line}; .byte 1'


def emit_inlined_call(i: int, line: int, start: str, end: str) -> str:
    return f".byte {INLINED}; .long .Li{i}; .uleb128 1,{line}\n{emit_pc_range(start, end)}"


@register_shape(10000)
def make_inlined_calls(directory: Path, count: int) -> str:
    """Each call inlines a different function, declared in its own file."""
    body = (
        repeat_lines(count, lambda i: f'.file {i + 2} "{i}.h"\n.loc {i + 2} 2\n.L{i}: call *%rax')
        + f".loc 1 2\n.L{count}:"
    )
    return link_one_function(
        directory,
        body,
        repeat_lines(count, lambda i: emit_inlined_call(i, 2, f".L{i}", f".L{i + 1}") + ".byte 0"),
        repeat_lines(count, lambda i: emit_abstract_instance(i, 1, i + 2)),
    )


@register_shape(900)
def make_nested_inlined_calls(directory: Path, count: int) -> str:
    body = (
        repeat_lines(count, lambda i: f".L{i}:\n" + f".loc 1 {10 * i + 11}\ncall *%rax\n" * 10)
        + f".loc 1 2\n.L{count}:"
    )
    nest = repeat_lines(count, lambda i: emit_inlined_call(i, 10 * i + 2, f".L{i}", f".L{count}")) + ".byte 0\n" * count
    return link_one_function(
        directory, body, nest, repeat_lines(count, lambda i: emit_abstract_instance(i, 10 * i + 10))
    )


@register_shape(10000)
def make_lines_of_other_functions(directory: Path, count: int) -> str:
    """The first call of each function is on a line of the next."""
    code = repeat_lines(
        count,
        lambda i: (
            f".loc 1 {10 * i + 1}\n"
            + emit_framed(f"f{i}", f".loc 1 {10 * i + 12}\ncall *%rax\n.loc 1 {10 * i + 3}")
            + f".Le{i}:"
        ),
    )
    dies = repeat_lines(count, lambda i: emit_subprogram(f"f{i}", f"f{i}", f".Le{i}", 10 * i + 1) + ".byte 0")
    return "--format=json " + link_binary(directory, emit_with_dwarf(code, dies), flags="")


@register_shape(5000)
def make_files_of_declarations(directory: Path, count: int) -> str:
    """Each function is declared in a header of its own, and has its rows in a C file."""
    code = repeat_lines(
        count, lambda i: f'.file {i + 2} "{i}.h"\n.loc 1 {i + 1}\n' + emit_framed(f"f{i}", "nop") + f".Le{i}:"
    )
    dies = repeat_lines(count, lambda i: emit_subprogram(f"f{i}", f"f{i}", f".Le{i}", 1, i + 2) + ".byte 0")
    return link_binary(directory, emit_with_dwarf(code, dies), flags="")


def emit_macro_table(label: str, entries: str, has_lines: bool = False) -> str:
    return (
        f'.section .debug_macro,"",@progbits\n{label}: .short 4; .byte {"2; .long 0" if has_lines else "0"}\n'
        f"{entries}\n.byte 0\n"
    )


def emit_macro_unit(i: int, entries: str) -> str:
    return emit_macro_table(f".Lm{i}", f".byte 3,0,1\n{entries}\n.byte 4", has_lines=True) + emit_raw_unit(
        f'.byte {MACRO_UNIT}; .asciz "a.c"; .long 0,.Lm{i}'
    )


@register_shape(10000)
def make_shared_macros(directory: Path, count: int) -> str:
    shared = emit_macro_table(".Lshared", repeat_lines(count, lambda i: f'.byte 1,1; .asciz "M{i} 1"'))
    return link_one_function(
        directory, "", "", more=shared + repeat_lines(count, lambda i: emit_macro_unit(i, ".byte 7; .long .Lshared"))
    )


@register_shape(10000)
def make_chain_of_macro_imports(directory: Path, count: int) -> str:
    chain = repeat_lines(count, lambda i: emit_macro_table(f".Lc{i}", f".byte 7; .long .Lc{i + 1};" * 2))
    return link_one_function(
        directory, "", "", more=emit_macro_unit(0, ".byte 7; .long .Lc0") + chain + emit_macro_table(f".Lc{count}", "")
    )


def compile_with_index(directory: Path, source: str, flags: str) -> None:
    run_shell(f"clang-22 -gdwarf-5 {flags} -c -xc - -o out.o", directory, source)


@register_shape(5000)
def make_indexed_names(directory: Path, count: int) -> str:
    compile_with_index(
        directory, repeat_lines(count, lambda i: f"struct s{i} {{ int x; }} v{i};") + "void f(void) {}", "-gpubnames"
    )
    run_shell(f"{LINK} out.o -o out", directory)
    return "out"


def link_unit_copies(directory: Path, count: int, flags: str, link_flags: str) -> str:
    compile_with_index(directory, "static int v; __attribute__((used)) static int f(void) { return v; }", flags)
    (directory / "objects").write_text("out.o\n" * count)
    run_shell(f"{LINK} {link_flags} @objects -o out", directory)
    return "out"


@register_shape(3000)
def make_name_indexes(directory: Path, count: int) -> str:
    return link_unit_copies(directory, count, "-gpubnames", "")


@register_shape(3000)
def make_one_name_in_gdb_index(directory: Path, count: int) -> str:
    return link_unit_copies(directory, count, "-ggnu-pubnames", "--gdb-index")
