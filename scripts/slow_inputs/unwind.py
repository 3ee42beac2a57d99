"""Exception tables, SFrame and ARM's EHABI."""

from pathlib import Path

from .code import PUSH_AND_POP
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

PERSONALITY = emit_function("__gxx_personality_v0", "ret")
WITH_LSDA = ".cfi_personality 3,__gxx_personality_v0; .cfi_lsda 3,.Llsda\n"


def emit_lsda(sites: str, actions: str = "") -> str:
    """Every type is that of catch (...)."""
    return (
        f".Llsda: .byte 0xff,3; .uleb128 .Ltypes-1f\n1: .byte 1; .uleb128 3f-2f\n2:\n{sites}3:\n{actions}\n"
        ".long 0\n.Ltypes:\n"
    )


def emit_except_table(text: str) -> str:
    return f'.section .gcc_except_table,"a"\n{text}'


@register_shape(10000)
def make_landing_pads(directory: Path, count: int) -> str:
    """Each call site's action chain includes all later actions."""
    pads = repeat_lines(count, lambda i: f".Lp{i}: call *%rax; {{disp32}} jmp .Lout")
    code = emit_framed("f", WITH_LSDA + "call *%rax;" * count + f"jmp .Lout\n{pads}.Lout:")
    sites = repeat_lines(count, lambda i: f".uleb128 {1 + 2 * i},2,{6 + 2 * count + 7 * i},{1 + 2 * i}")
    return link_binary(
        directory, PERSONALITY + code + emit_except_table(emit_lsda(sites, ".byte 1,1\n" * (count - 1) + ".byte 1,0"))
    )


@register_shape(10000)
def make_functions_with_lsda(directory: Path, count: int) -> str:
    def emit_function_with_lsda(i: int) -> str:
        text = emit_framed(f"f{i}", WITH_LSDA + "call *%rax") + emit_except_table(
            emit_lsda(".uleb128 1,2,3,1\n", ".byte 1,0")
        )
        return ".text\n" + text.replace(".Llsda", f".Llsda{i}").replace(".Ltypes", f".Ltypes{i}")

    return link_binary(directory, PERSONALITY + repeat_lines(count, emit_function_with_lsda))


@register_shape(3000, statuses=(0, 1, 2))
def make_shared_lsda(directory: Path, count: int) -> str:
    code = repeat_lines(count, lambda i: emit_framed(f"f{i}", WITH_LSDA + "call *%rax"))
    return link_binary(directory, PERSONALITY + code + emit_except_table(emit_lsda(".uleb128 1,0,0,0\n" * count)))


def link_with_sframe(directory: Path, code: str) -> str:
    run_shell(f"ld --build-id --eh-frame-hdr -e0 {assemble_object(directory, code, '-g --gsframe')} -o out", directory)
    return "out"


@register_shape(10000)
def make_sframe_functions(directory: Path, count: int) -> str:
    return link_with_sframe(directory, repeat_lines(count, lambda i: emit_framed(f"f{i}", "call *%rax")))


@register_shape(3000)
def make_sframe_rows(directory: Path, count: int) -> str:
    return link_with_sframe(directory, emit_framed("f", repeat_lines(count, lambda i: f"{PUSH_AND_POP}; call *%rax")))


def link_for_arm(directory: Path, code: str) -> str:
    personalities = "".join(
        f".globl {name}\n" + emit_symbol(name, ".fnstart; bx lr; .cantunwind; .fnend")
        for name in ("__aeabi_unwind_cpp_pr0", "__gxx_personality_v0")
    )
    run_shell(
        "arm-linux-gnueabihf-as -g -march=armv7-a -o out.o; arm-linux-gnueabihf-ld --build-id -e0 out.o -o out",
        directory,
        f".syntax unified\n.thumb\n{personalities}{code}",
    )
    return "out"


def emit_ehabi_function(name: str, body: str, handler: str = "") -> str:
    return emit_symbol(name, f".fnstart; push {{r4,lr}}; .save {{r4,lr}}\n{body}\npop {{r4,pc}}\n{handler}\n.fnend")


@register_shape(10000)
def make_ehabi_shared_entry(directory: Path, count: int) -> str:
    """The linker merges identical entries."""
    return link_for_arm(directory, repeat_lines(count, lambda i: emit_ehabi_function(f"f{i}", "blx r0")))


@register_shape(10000)
def make_ehabi_handlers(directory: Path, count: int) -> str:
    handler = ".personality __gxx_personality_v0; .handlerdata; .byte 0xff,0xff,1,4,2,2,4,0; .text"
    return link_for_arm(directory, repeat_lines(count, lambda i: emit_ehabi_function(f"f{i}", "blx r0", handler)))


@register_shape(3000, statuses=(0, 1, 2))
def make_ehabi_shared_handler(directory: Path, count: int) -> str:
    """One entry covers all functions, and has a call site in each."""
    code = repeat_lines(count, lambda i: emit_symbol(f"f{i}", "push {r4,lr}; blx r0; pop {r4,pc}"))
    sites = repeat_lines(count, lambda i: f".uleb128 {6 * i + 2},2,{6 * i + 4},0")
    return link_for_arm(
        directory,
        f".fnstart; .save {{r4,lr}}\n{code}.personality __gxx_personality_v0; .handlerdata\n"
        f".byte 0xff,0xff,1; .uleb128 2f-1f; 1:\n{sites}2: .text; .fnend",
    )


@register_shape(10000)
def make_ehabi_literal_pools(directory: Path, count: int) -> str:
    return link_for_arm(
        directory,
        emit_ehabi_function(
            "f", repeat_lines(count, lambda i: "ldr.n r0,1f; blx r0; b.n 2f; .p2align 2; 1: .word 9; 2:")
        ),
    )
