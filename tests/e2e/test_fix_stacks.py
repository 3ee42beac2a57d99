"""Removes or corrupts the unwind tables of a program, fixes it, and compares its stacks with the original's."""

import re
import shutil
import subprocess

import pytest
from architectures import load_architectures
from derived_plans import REGISTER_PLUS_OFFSET, UNWIND_SECTIONS
from elf_file import PT_GNU_EH_FRAME, PT_NULL, ElfFile
from harness import TESTDATA, lint, require_tools, run_shell
from machine_code import disassemble
from test_cfi_execution import FRAMES, build_program, trace_registers
from test_cfi_mutations import find_rules, mutate_fdes, read_fdes

ARCHITECTURES = load_architectures()
STB_HEADER = "/usr/include/stb/stb_sprintf.h"
LINK_OPTIONS = {"bfd": "-fuse-ld=bfd", "gold": "-fuse-ld=gold", "lld": "-B. -fuse-ld=lld",
                "mold": "-B. -fuse-ld=mold", "static": "-static", "no-pie": "-no-pie", "shared": "-shared"}
LINKS = {"x86_64": list(LINK_OPTIONS), "i386": ["bfd", "lld"], "aarch64": ["bfd", "gold", "lld", "mold", "static"],
         "riscv64": ["bfd", "lld"], "ppc64": ["bfd", "lld"], "s390x": ["bfd", "mold"]}
ARM_REGISTER_NAMES = {"r13": "sp", "r14": "lr"}


@pytest.fixture(scope="module")
def link_program(tmp_path_factory):
    """Compile once per architecture, and link once per linker."""
    root = tmp_path_factory.mktemp("fix_stacks")

    def link(arch, link_kind):
        compiler, directory = ARCHITECTURES[arch].compilers["gcc"], root / arch
        require_tools(compiler, ARCHITECTURES[arch].qemu.split()[0], "ld.lld-22", "mold", STB_HEADER)
        if not (directory / "stacks.o").exists():
            directory.mkdir(exist_ok=True)
            run_shell(f"""cp {STB_HEADER} .; ln -sf "$(command -v ld.lld-22)" ld.lld
                      ln -sf "$(command -v mold)" ld.mold
                      {compiler} -O2 -fPIC -fasynchronous-unwind-tables -I. -c '{TESTDATA}/fix/stacks.cc'""", directory)
        if not (directory / link_kind).exists():
            run_shell(f"{compiler} {LINK_OPTIONS[link_kind]} stacks.o -o {link_kind}", directory)
        return directory / link_kind

    return link


def remove_tables(path, target, architecture, seed):
    shutil.copy(path, target)
    with ElfFile(target) as elf:
        for section in [section for section in elf.sections if elf.get_name(section) in UNWIND_SECTIONS]:
            elf.data[section.offset:section.offset + section.size] = bytes(section.size)
            section.name = section.size = 0
        for segment in elf.get_segments(PT_GNU_EH_FRAME):
            segment.type = PT_NULL


def remove_fdes_without_lsda(path, target, architecture, seed):
    """Like C or assembly without tables in a C++ program: exceptions must pass these frames."""
    shutil.copy(path, target)
    entries = run_shell(f"readelf -wN --debug-dump=frames '{path}'", ".").split("\n\n")
    lsda_cies = {entry.split()[0] for entry in entries if re.search(r'Augmentation: +"\w*L', entry)}
    with ElfFile(target) as elf:
        [section] = [section for section in elf.sections if elf.get_name(section) == ".eh_frame"]
        for offset, cie in re.findall(r"^(\w+) \w+ \w+ FDE cie=(\w+)", "\n".join(entries), re.MULTILINE):
            if cie not in lsda_cies:
                range_offset = section.offset + int(offset, 16) + 12
                elf.data[range_offset:range_offset + 4] = bytes(4)


def fix_file(damaged):
    """Return the path of the fixed copy of `damaged`."""
    fixed = damaged.with_name("fixed")
    damaged.chmod(0o755)
    report = lint("--fix-output", fixed, damaged)
    assert report.status != 2, report.stderr
    assert report.file["fixed"]["count"] > 0
    return fixed


def run_program(path, architecture, is_library, arguments):
    """Return the exit status and the stacks. A library exports main, and is run by an otherwise empty program."""
    if is_library:
        shutil.copy(path, path.with_name("libstacks.so"))
        if not path.with_name("launcher").exists():
            run_shell(f"{architecture.compilers['gcc']} -L. -lstacks -Wl,-rpath,. -o launcher", path.parent)
        path = path.with_name("launcher")
    command = f"ulimit -c 0; exec {architecture.qemu} '{path}' {arguments}"
    result = subprocess.run(command, shell=True, cwd=path.parent, capture_output=True, text=True, timeout=60)
    return result.returncode, result.stdout.splitlines()


@pytest.mark.parametrize("damage_tables", [remove_tables, remove_fdes_without_lsda, mutate_fdes])
@pytest.mark.parametrize("arch, link_kind", [(arch, kind) for arch in LINKS for kind in LINKS[arch]])
def test_backtraces_match_the_original(tmp_path, link_program, arch, link_kind, damage_tables):
    architecture = ARCHITECTURES[arch]
    original, damaged = tmp_path / "original", tmp_path / "damaged"
    shutil.copy(link_program(arch, link_kind), original)
    damage_tables(original, damaged, architecture, f"{arch} {link_kind}")
    fixed = fix_file(damaged)
    # remove_tables also deletes the LSDAs, which the code does not determine.
    # A static program contains _Unwind_RaiseException, whose CFI departs from its code, so --fix lists it as unfixed.
    # Only on x86-64 does it still work after the mutation.
    throws = damage_tables is not remove_tables and (link_kind != "static"
                                                     or (arch, damage_tables) == ("x86_64", mutate_fdes))
    options = architecture, link_kind == "shared", "throw" * throws

    status, stacks = expected = run_program(original, *options)
    assert status == 0 and len(stacks) > 50 and max(len(stack.split()) for stack in stacks) > 7
    assert run_program(damaged, *options) != expected
    assert run_program(fixed, *options) == expected


def evaluate_frames(path, architecture, states):
    """For each register state, return the CFA and the rule for the return address that the rows of `path` give."""
    fdes, frames = read_fdes(path, architecture).values(), []
    for registers in states:
        address = registers[architecture.pc]
        rules = next((find_rules(rows, address) or {} for code, _, rows in fdes if address in code), None)
        if rules is None:
            frames.append(None)
            continue
        # readelf prints no table for an FDE that keeps the rules of its CIE.
        base, offset = architecture.sp, architecture.entry_cfa_offset
        if rules:
            base, offset = REGISTER_PLUS_OFFSET.fullmatch(rules["CFA"]).groups()
        cfa = registers[base if base in registers else ARM_REGISTER_NAMES[base]] + int(offset)
        frames.append((cfa, rules.get("ra")))
    return frames


@pytest.mark.parametrize("damage_tables", [remove_tables, mutate_fdes])
@pytest.mark.parametrize("arch", ["arm", "thumb", "x32", "riscv32"])
def test_traced_frames_match_the_original(tmp_path, arch, damage_tables):
    """These targets have no backtrace() that reads DWARF, so the rows are evaluated at each call of a qemu trace."""
    architecture, damaged = ARCHITECTURES[arch], tmp_path / "damaged"
    program = build_program(tmp_path, architecture, "gcc", f"-O2 -fno-exceptions '{FRAMES}'")
    original = shutil.copy(program, tmp_path / "original")
    # t_realigned can have a CFA expression, which readelf does not print in its table.
    calls = {each.address for each in disassemble(original, architecture.objdump_options)
             if re.match("t_(?!realigned)|main", each.function) and re.fullmatch("blx?|callq?|jal", each.mnemonic)}
    damage_tables(original, damaged, architecture, arch)
    shutil.copy(fix_file(damaged), program)
    states = [state for state in trace_registers(tmp_path, architecture, calls) if state[architecture.pc] in calls]

    expected = evaluate_frames(original, architecture, states)
    assert len(expected) > 30 and None not in expected
    assert evaluate_frames(program, architecture, states) == expected
