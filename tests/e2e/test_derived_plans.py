"""The unwind plan that dwlint derives from the code equals the compiler's, and does not depend on the rows."""

import re
import shutil

import pytest
from architectures import load_architectures
from derived_plans import compare_plans, derive_plans, strip_unwind_tables
from harness import TESTDATA, require_tools, run_shell
from random_functions import generate_functions
from test_cfi_mutations import mutate_fdes, read_fdes

ARCHITECTURES = load_architectures()
CONFIGURATIONS = [(arch, compiler) for arch in ARCHITECTURES for compiler in ("gcc", "clang")]
MIN_MATCHING_SHARE = 0.995
MAX_MISMATCHES_PER_CONFIGURATION = 2
COMPARED_FUNCTION_COUNT = 60
MUTATED_FUNCTION_COUNT = 20
MUTANT_COUNT = 5
STB_HEADER = "/usr/include/stb/stb_sprintf.h"


def build_library(directory, architecture, compiler, source):
    command = architecture.compilers[compiler] + " -ffreestanding" * bool(architecture.startup_code)
    require_tools(command.split()[0], architecture.compilers["gcc"].split()[0])
    (directory / "source.cc").write_text(source)
    run_shell(f"{command} -O2 -fPIC -fasynchronous-unwind-tables -shared -nostdlib source.cc -o out", directory)
    return directory / "out"


def compare_without_tables(library):
    stripped = library.with_name("stripped")
    strip_unwind_tables(library, stripped)
    assert not re.search("_frame|sframe|exidx", run_shell(f"readelf -SW '{stripped}'", "."))
    return compare_plans(library, stripped)


def restore_argument_sizes(library, mutant, architecture):
    """Undo the mutation of each FDE with DW_CFA_GNU_args_size, which belongs to the exception edges."""
    original, data = library.read_bytes(), bytearray(mutant.read_bytes())
    headers = run_shell(f"readelf -SW '{library}'", ".")
    section_offset = int(re.search(rf" {architecture.cfi_section} +\w+ +\w+ (\w+)", headers)[1], 16)
    for entry in run_shell(f"readelf -wN -wf '{library}'", ".").split("\n\n"):
        if "DW_CFA_GNU_args_size" in entry:
            offset, length = (int(field, 16) for field in entry.split()[:2])
            fde = slice(section_offset + offset, section_offset + offset + 4 + length)
            data[fde] = original[fde]
    mutant.write_bytes(data)


def test_plans_derived_without_tables_match_compiler_rows(tmp_path):
    """Without its LSDA a landing pad has no predecessor, and the code may not determine its frame."""
    require_tools(STB_HEADER)
    shutil.copy(STB_HEADER, tmp_path)
    real_code = (f'#include "{TESTDATA}/code/frames.cc"\n'
                 '#define STB_SPRINTF_IMPLEMENTATION\n#include "stb_sprintf.h"\n')
    total_count, all_mismatches = 0, []
    for arch, compiler in CONFIGURATIONS:
        source = real_code + generate_functions(f"{arch} {compiler}", COMPARED_FUNCTION_COUNT)
        library = build_library(tmp_path, ARCHITECTURES[arch], compiler, source)
        function_count, mismatches = compare_without_tables(library)
        assert function_count >= COMPARED_FUNCTION_COUNT
        assert len(mismatches) <= MAX_MISMATCHES_PER_CONFIGURATION, (arch, compiler, mismatches)
        total_count += function_count
        all_mismatches += [(arch, compiler, mismatch) for mismatch in mismatches]
    print(f"{total_count - len(all_mismatches)} of {total_count} functions match", *all_mismatches, sep="\n")
    assert total_count - len(all_mismatches) >= MIN_MATCHING_SHARE * total_count


@pytest.mark.parametrize("arch, compiler", CONFIGURATIONS)
def test_plans_do_not_depend_on_rows(tmp_path, arch, compiler):
    architecture, mutant = ARCHITECTURES[arch], tmp_path / "mutant"
    source = generate_functions(f"{arch} {compiler} mutated", MUTATED_FUNCTION_COUNT)
    library = build_library(tmp_path, architecture, compiler, source)
    expected, original_fdes = derive_plans(library), read_fdes(library, architecture)
    assert sum(is_complete for _, is_complete in expected.regions) >= MUTATED_FUNCTION_COUNT
    for seed in range(MUTANT_COUNT):
        mutate_fdes(library, mutant, architecture, seed)
        restore_argument_sizes(library, mutant, architecture)
        changed_count = sum(fde != original_fdes[offset] for offset, fde in read_fdes(mutant, architecture).items())
        assert changed_count >= MUTATED_FUNCTION_COUNT // 2
        assert derive_plans(mutant) == expected, seed


# The directives in braces make the table follow the second reading, or contradict the entry state.
AMBIGUOUS_FUNCTIONS = {
    "subroutine": ("x86_64", "push %rbx; .cfi_def_cfa_offset 16; call 1f; pop %rbx; .cfi_def_cfa_offset 8; ret\n"
                             "1: {.cfi_def_cfa_offset 24}; inc %eax; ret"),
    "dropped-path": ("x86_64", "test %edi, %edi; jz 1f; push %rax; .cfi_def_cfa_offset 16\n"
                               "1: .cfi_def_cfa_offset 8; {.cfi_def_cfa_offset 16}; jmp .Lfragment"),
    "inferred-cleanup": ("i386", "sub $32, %esp; .cfi_def_cfa_offset 36; jmp 2f; .cfi_endproc; .cfi_startproc; 2:\n"
                                 "{.cfi_def_cfa_offset 64}; sub $12, %esp; .cfi_adjust_cfa_offset 12; call *%eax\n"
                                 ".cfi_adjust_cfa_offset -4; test %eax, %eax; jz .Lfragment\n"
                                 "add $8, %esp; .cfi_adjust_cfa_offset -8; ret"),
}


@pytest.mark.parametrize("name", AMBIGUOUS_FUNCTIONS)
def test_plans_do_not_depend_on_reading_that_rows_follow(tmp_path, name):
    arch, code = AMBIGUOUS_FUNCTIONS[name]
    compiler = ARCHITECTURES[arch].compilers["gcc"].split()[0]
    require_tools(compiler)
    plans = []
    for replacement in ("", r"\1"):
        body = re.sub(r"\{(.*?)\}", replacement, code)
        (tmp_path / "f.s").write_text(f"""
            .cfi_startproc; {body}; .cfi_endproc
            .cfi_startproc; ret; .cfi_endproc
            .cfi_startproc; inc %eax; ud2; .Lfragment: call *%{"eax" if arch == "i386" else "rax"}; ud2; .cfi_endproc
            """)
        run_shell(f"{compiler} -s -shared -nostdlib f.s -o out", tmp_path)
        plans.append(derive_plans(tmp_path / "out"))
    assert plans[0].rows and plans[0] == plans[1]


@pytest.mark.parametrize("directive, name", [(".cfi_def_cfa_offset 24", "cfa"), (".cfi_offset rbx, -24", "rbx"),
                                             (".cfi_restore rbx", "rbx"), (".cfi_offset rip, -16", "rip"),
                                             (".cfi_def_cfa rbp, 24", "cfa"), (".cfi_def_cfa rbp, 16", None)])
def test_comparison_detects_different_row(tmp_path, directive, name):
    (tmp_path / "f.s").write_text(f"""
        .type f, @function; f: .cfi_startproc
        push %rbx; .cfi_offset rbx, -16; push %rbp; .cfi_offset rbp, -24; push %rax; .cfi_def_cfa_offset 32
        lea 16(%rsp), %rbp; xor %ebx, %ebx; {directive}
        call *%rdi; ud2
        .cfi_endproc; .size f, . - f
        """)
    run_shell("gcc -shared -nostdlib f.s -o out", tmp_path)
    function_count, mismatches = compare_without_tables(tmp_path / "out")
    assert (function_count, [mismatch.name for mismatch in mismatches]) == (1, [name] if name else [])


# Each function has a construct after which the analysis would otherwise lose the frame.
COMPLETE_FUNCTIONS = {
    "dependent-tables": ("x86_64", """
        push %rbx; and $1, %edi; lea first(%rip), %rdx; movslq (%rdx,%rdi,4), %rcx; add %rdx, %rcx; jmp *%rcx
        a: inc %rsi; jmp 1f; b: dec %rsi
        1: lea second(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax
        2: jmp *%rax
        c: inc %rsi; jmp 3f; d: dec %rsi
        3: jne 2b; pop %rbx; ret
        .pushsection .rodata; first: .long a - first, b - first; second: .long c - second, d - second; .popsection"""),
    "case-at-literal-pool": ("thumb", """
        .syntax unified; push {r4, lr}; and r0, r0, #7; tbb [pc, r0]
        0: .byte (1f - 0b) / 2, (3f - 0b) / 2, (2f - 0b) / 2, (1f - 0b) / 2
        1: ldr r0, 3f; pop {r4, pc}
        2: movs r0, #2; pop {r4, pc}
        .p2align 2; 3: .word 0x12345678"""),
    "epilogue-in-two-it-blocks": ("thumb", """
        .syntax unified; push {r4, lr}; sub sp, #8; cmp r0, #0; it ne; addne sp, #8; it ne; popne {r4, pc}
        blx r1; add sp, #8; pop {r4, pc}"""),
    "switch-through-link-register": ("s390x", """
        stmg %r14, %r15, 112(%r15); aghi %r15, -160; clgijh %r2, 1, 2f
        sllg %r1, %r2, 2; larl %r14, table; agf %r14, 0(%r1,%r14); br %r14
        1: basr %r14, %r3
        2: lmg %r14, %r15, 272(%r15); br %r14
        .pushsection .rodata; .p2align 2; table: .long 1b - table, 2b - table; .popsection"""),
}


@pytest.mark.parametrize("name", COMPLETE_FUNCTIONS)
def test_plan_is_complete(tmp_path, name):
    arch, code = COMPLETE_FUNCTIONS[name]
    compiler = ARCHITECTURES[arch].compilers["gcc"].split()[0]
    require_tools(compiler)
    mode = ".thumb; .thumb_func" * (arch == "thumb")
    (tmp_path / "f.s").write_text(f".p2align 2; .type f, %function; {mode}\nf: {code}\n.size f, . - f\n")
    run_shell(f"{compiler} -shared -nostdlib f.s -o out", tmp_path)
    assert [is_complete for _, is_complete in derive_plans(tmp_path / "out").regions] == [True]
