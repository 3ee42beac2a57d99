"""Architecture descriptions for the CFI tests. Each module of this package defines `ARCHITECTURES`."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Architecture:
    compilers: dict  # C++ compiler commands, keyed by "gcc" and "clang"
    qemu: str  # command with options
    read_states: Callable  # parses qemu's log into the registers before each instruction, with dwlint's names
    pc: str
    sp: str
    preserved_pattern: str  # matches readelf's names for the return address and the callee-saved registers
    return_pattern: str = "ret"  # matches the start of "MNEMONIC OPERANDS"
    entry_cfa_offset: int = 0  # CFA minus the stack pointer at function entry
    hardening_flags: str = ""
    filter_instructions: Callable = list  # selects the instructions at which a run is checked
    same_value_pattern: str = "u"  # matches readelf's rules that are equivalent to DW_CFA_same_value
    call_pattern: str = ""  # matches call mnemonics; set if clang's CFI is correct only at calls
    objdump_options: str = ""
    realigning_functions: tuple = ("t_realigned",)  # functions that may realign the stack
    padding_pattern: str = "$^"  # matches "MNEMONIC OPERANDS" of padding whose mnemonic is not nop
    cfi_section: str = ".eh_frame"  # section in which the compilers emit CFI
    mutant_counts: dict | None = None  # by compiler; set if few functions can be mutated
    find_unmodified_registers: Callable = lambda instructions: ()  # registers that a function saves but never writes
    evaluate_condition: Callable = lambda instruction, registers: None  # None for an unconditional instruction
    startup_code: str = ""  # assembly that calls main and exits; set if there is no C library
    make_runnable: Callable = lambda program: program  # returns the path of a file that qemu can load


def load_architectures():
    modules = (importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return {name: architecture for module in modules for name, architecture in module.ARCHITECTURES.items()}
