"""Checks ARM EHABI unwind instructions against the code, and the exception tables in .ARM.extab."""

import random
import re

import pytest
from elf_file import ElfFile
from harness import TESTDATA, lint, require_tools, run_dwlint, run_shell

GCC, GXX = "arm-linux-gnueabihf-gcc", "arm-linux-gnueabihf-g++"
CLANG = "clang++-19 --target=arm-linux-gnueabihf"
IGNORE_DEBUG_INFO = "--ignore=debug-info-missing"

# (prologue, epilogue, correct directives, wrong directives)
FRAMES = {
    "short pop": ("push {r4-r6, lr}; mov r6, #0", "pop {r4-r6, pc}", ".save {r4-r6, lr}", ".save {r4, r5, r7, lr}"),
    "masks": ("push {r1, r5, r9, lr}", "pop {r1, r5, r9, pc}", ".save {r1, r5, r9, lr}", ".save {r5, r9, lr}"),
    "order": ("push {r0-r3}; push {r4, lr}", "pop {r4, lr}; add sp, #16; bx lr", ".pad #16; .save {r4, lr}",
              ".save {r4, lr}; .pad #16"),
    "large": ("push {r4, lr}; sub sp, #4096", "add sp, #4096; pop {r4, pc}", ".save {r4, lr}; .pad #4096",
              ".save {r4, lr}; .pad #4092"),
    "vfp": ("push {r4, lr}; vpush {d8-d9}", "vpop {d8-d9}; pop {r4, pc}", ".save {r4, lr}; .vsave {d8-d9}",
            ".save {r4, lr}; .vsave {d9-d10}"),
    "frame pointer": ("push {r7, lr}; add r7, sp, #4; sub sp, r0", "sub r0, r7, #4; mov sp, r0; pop {r7, pc}",
                      ".save {r7, lr}; .setfp r7, sp, #4", ".save {r7, lr}; .setfp r7, sp"),
    "realigned": ("mov r0, sp; bic r1, r0, #7; mov sp, r1; push {r0, lr}", "pop {r0, lr}; mov sp, r0; bx lr",
                  ".movsp r0; .save {r0, lr}", ".movsp r0; .save {r0, lr}; .pad #4"),
}


def assemble_function(directory, prologue, epilogue, directives, mode=".arm"):
    require_tools(GCC)
    (directory / "f.s").write_text(f"""
        .syntax unified; {mode}; .globl f; .type f, %function
        f: .fnstart; {prologue}; {directives}
        bl g; {epilogue}; .fnend; .size f, . - f
        .section .note.GNU-stack, "", %progbits
    """)
    run_shell(f"{GCC} -c f.s", directory)
    return directory / "f.o"


@pytest.mark.parametrize("model", ["", ".personalityindex 2", ".personality __gcc_personality_v0"])
@pytest.mark.parametrize("frame", FRAMES)
def test_unwind_instructions_are_checked_at_calls(tmp_path, frame, model):
    prologue, epilogue, correct, wrong = FRAMES[frame]
    report = lint(IGNORE_DEBUG_INFO, assemble_function(tmp_path, prologue, epilogue, f"{correct}; {model}"))
    assert report.findings == []
    assert report.file["coverage"]["cfi_verified"]["covered"] == 1
    report = lint(IGNORE_DEBUG_INFO, assemble_function(tmp_path, prologue, epilogue, f"{wrong}; {model}"))
    assert report.errors and report.rules <= {"cfi-wrong-at-call", "cfi-wrong-save"}
    assert ".ARM.exidx" in report.errors[0]["message"]


@pytest.mark.parametrize("opcodes, expected_text", [("0x80, 0", "refuse"), ("0xff", "spare"), ("0x9d", "spare"),
                                                    ("0xb1, 0", "spare"), ("0xb1, 0x10", "spare")])
def test_refuse_and_spare_opcodes_count_as_missing_unwind_info(tmp_path, opcodes, expected_text):
    report = lint(IGNORE_DEBUG_INFO,
                  assemble_function(tmp_path, "push {r4, lr}", "pop {r4, pc}", f".unwind_raw 8, {opcodes}"))
    [finding] = report.findings
    assert finding["rule"].startswith("fde-missing") and expected_text in finding["message"]


def test_at_shows_the_rule(tmp_path):
    path = assemble_function(tmp_path, *FRAMES["large"][:3], mode=".thumb")
    assert "CFA = sp+4104, r4 at CFA-8, lr at CFA-4" in run_dwlint("--at=f", path).stdout


@pytest.mark.parametrize("compiler", [GXX, f"{GXX} -marm -static", CLANG])
def test_exception_tables_are_read(tmp_path, compiler):
    require_tools(compiler.split()[0])
    (tmp_path / "a.cc").write_text("""struct A {}; struct B {}; void (*volatile g)();
        void listed() throw(A, B) { g(); }
        int main() { try { listed(); g(); } catch (A &) { return 1; } catch (int) { return 2; } }""")
    run_shell(f"{compiler} -std=c++14 -w -O1 -g -c a.cc; {compiler} a.o -o out", tmp_path)
    for name in "a.o", "out":
        report = lint(tmp_path / name)
        assert report.errors == []
        assert "static" in compiler or "lsda-invalid" not in {excuse["rule"] for excuse in report.file["excused"]}


@pytest.mark.parametrize("pad, entry, expected_text", [("1b - f", "_ZTIi(TARGET2)", None),
                                                       ("200", "_ZTIi(TARGET2)", "landing pad outside"),
                                                       ("1b - f", "f(TARGET2)", "does not point to a type_info")])
def test_faults_in_exception_tables(tmp_path, pad, entry, expected_text):
    assemble_function(tmp_path, "push {r4, lr}", f"""pop {{r4, pc}}; 1: bl h; pop {{r4, pc}}
        .personality __gxx_personality_v0; .handlerdata
        .byte 0xff, 0x90; .uleb128 3f - 2f; 2: .byte 1; .uleb128 5f - 4f
        4: .uleb128 4, 4, {pad}, 1; 5: .byte 1, 0; .p2align 2; .word {entry}; 3: .text
        """, ".save {r4, lr}")
    run_shell(f"{GXX} -shared f.o -o out", tmp_path)
    report = lint(IGNORE_DEBUG_INFO, tmp_path / "out")
    if expected_text:
        assert expected_text in report.get_findings("lsda-invalid")[0]["message"]
    else:
        assert report.errors == [] and "cfi-undecided" not in report.rules


def read_unwind_entries(path):
    """Map each function's address to (is in .ARM.extab, entry word, (base, offset, return slot)), from readelf -u."""
    result = {}
    for entry in run_shell(f"arm-linux-gnueabihf-readelf -u '{path}' || true", ".").split("\n\n"):
        if not (head := re.search(r"^0x(\w+)(?: <.*>)?: (@?)0x(\w+)", entry, re.M)):
            continue
        base, offset, slots = "sp", 0, {}
        for action in re.findall(r"^  (?:0x\w\w )+ *(.*)", entry, re.M):
            if action == "finish":
                break
            if move := re.fullmatch(r"vsp = vsp ([+-]) (\d+)", action):
                offset += int(move[1] + move[2])
            elif move := re.fullmatch(r"vsp = (r\d+)", action):
                base, offset = move[1], 0
            elif doubles := re.fullmatch(r"pop \{D(\d+)(?:-D(\d+))?\}", action):
                offset += 8 * (int(doubles[2] or doubles[1]) - int(doubles[1]) + 1)
            else:
                for name in re.findall(r"r\d+", action) or [action]:
                    slots[name], offset = (base, offset), offset + 4
        return_slot = slots.get("r15", slots.get("r14"))
        result[int(head[1], 16)] = bool(head[2]), int(head[3], 16), (base, offset, return_slot)
    return result


def find_non_leaf_functions(path):
    """Return the addresses of the functions that contain a call."""
    disassembly = run_shell(f"arm-linux-gnueabihf-objdump -d -j .text '{path}'", ".")
    return {int(text.split()[0], 16) for text in disassembly.split("\n\n") if re.search(r"\tblx?\t", text)}


def mutate_entries(path, entries, generator):
    """Flip one of the low 4 bits of each function's first unwind instruction."""
    with ElfFile(path) as elf:
        index, table = elf.get_section(".ARM.exidx"), elf.get_section(".ARM.extab")
        for number, (is_external, word, _) in enumerate(entries.values()):
            position = table.offset + word - table.addr if is_external else index.offset + 8 * number + 4
            if word != 1:
                first = {0x80: 2, 0x81: 1, 0x82: 1}.get(elf.data[position + 3], 6)
                elf.data[position + first] ^= 1 << generator.randrange(4)


@pytest.mark.parametrize("compiler", [f"{GXX} -static", CLANG])
def test_mutations_are_detected(tmp_path, compiler):
    """A mutation counts if readelf then shows a different caller sp or return address slot."""
    require_tools(compiler.split()[0])
    run_shell(f"{compiler} -O2 -funwind-tables '{TESTDATA}/code/frames.cc' -o out", tmp_path)
    path, mutant = tmp_path / "out", tmp_path / "mutant"
    original, non_leaf = read_unwind_entries(path), find_non_leaf_functions(path)
    starts = sorted(original)

    def find_reported_functions(file):
        addresses = [int(f["address"], 16) for f in lint(IGNORE_DEBUG_INFO, file).findings
                     if f["address"] and ".ARM.exidx" in f["message"] and f["rule"] != "cfi-undecided"]
        return {start for start, end in zip(starts, [*starts[1:], 1 << 32])
                if any(start <= position < end for position in addresses)}

    changed, detected, faulty = 0, 0, find_reported_functions(path)
    for seed in range(2 if "static" in compiler else 15):
        mutant.write_bytes(path.read_bytes())
        mutate_entries(mutant, original, random.Random(seed))
        differing = {start for start, entry in read_unwind_entries(mutant).items() if entry[2] != original[start][2]}
        differing = differing & non_leaf - faulty
        changed, detected = changed + len(differing), detected + len(differing & find_reported_functions(mutant))
    print(compiler, detected, "of", changed)
    assert changed > 100
    assert detected >= 0.95 * changed
