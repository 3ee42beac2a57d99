"""Stacks are recovered by code analysis where the unwind tables are missing or wrong."""

import random
import re

import pytest
from cores import build_program, dump_core, kernel_writes_cores
from harness import lint, require_tools, run_shell
from test_cfi_mutations import ARCHITECTURES, read_fdes, mutate_fdes
from test_core_architectures import HOSTED, get_core_writer_source, crash_in_qemu

CORE_RULES = "--select=core-*"
# Code analysis cannot derive the outermost frame or a signal frame, so these FDEs stay unmodified.
EXCLUDED_SYMBOLS = re.compile(r"_start|_*clone3?|__restore_rt")


def get_threads(core):
    return lint(CORE_RULES, core).json["cores"][0]["threads"]


def get_pcs(thread):
    return [frame["pc"] for frame in thread["frames"]]


def corrupt_fdes(program, target, seed):
    """Empty a third of the FDEs, and mutate an operand in another third."""
    architecture = ARCHITECTURES["x86_64"]
    mutate_fdes(program, target, architecture, seed)
    data, mutant, generator = bytearray(program.read_bytes()), target.read_bytes(), random.Random(seed)
    section = int(re.search(r" \.eh_frame +\w+ +\w+ (\w+)", run_shell(f"readelf -SW '{program}'", "."))[1], 16)
    symbols = [line.split() for line in run_shell(f"nm --defined-only '{program}'", ".").splitlines()]
    excluded = [int(address, 16) for address, _, name in symbols if EXCLUDED_SYMBOLS.fullmatch(name)]
    for offset, (code, length, _) in read_fdes(program, architecture).items():
        position, action = section + offset, generator.choice(["keep", "empty", "alter"])
        if any(address in code for address in excluded):
            continue
        if action == "empty":
            data[position + 12:position + 4 + length] = bytes(length - 8)
        elif action == "alter":
            data[position:position + 4 + length] = mutant[position:position + 4 + length]
    target.write_bytes(data)


@pytest.fixture(scope="module")
def sampled_core(tmp_path_factory):
    if not kernel_writes_cores():
        pytest.skip("a program that steps itself cannot run under gdb")
    directory = tmp_path_factory.mktemp("stops")
    build_program('gcc -O2 -static "$S/random_stops.c" -lm -o program; cp program original', directory)
    core = dump_core("./program", directory)
    return core, get_threads(core)[1:]


@pytest.mark.parametrize("seed, is_stripped", [(1, False), (2, True)])
def test_random_samples_with_corrupt_fdes(sampled_core, seed, is_stripped):
    core, expected_threads = sampled_core
    assert len(expected_threads) == 500
    assert all(thread["frames"][-2]["symbol"] == "start_thread" for thread in expected_threads)
    assert not any(frame["guessed"] for thread in expected_threads for frame in thread["frames"])
    corrupt_fdes(core.with_name("original"), core.with_name("program"), seed)
    if is_stripped:
        run_shell("strip program", core.parent)
    actual_threads = get_threads(core)[1:]
    wrong = [thread
             for thread, expected in zip(actual_threads, expected_threads) if get_pcs(thread) != get_pcs(expected)]
    # Frame 3 is the one that was stopped.
    repaired = [thread
                for thread in actual_threads if [frame["found_by"] for frame in thread["frames"][4:5]] == ["code"]]
    print(f"{500 - len(wrong)} of 500 stacks are right, and {len(repaired)} needed the code at the stop")
    assert len(repaired) > 100 and len(wrong) <= 25
    assert [thread["tid"] for thread in wrong if thread["complete"] or thread["repaired"]] == []


def get_frame_symbols(thread):
    return [frame["symbol"] for frame in thread["frames"]]


@pytest.fixture(scope="module")
def scenario_program(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tangles")
    build_program('gcc -O2 "$S/unusual_stacks.c" "$S/unusual_stacks.S" -o program', directory)
    return directory / "program"


@pytest.mark.parametrize("scenario, expected, frame, cause", [
    ("skip", ["skips_a_frame", "with_frame_pointer"], 0, "wrong-cfi"),
    ("end", ["boom", "has_undefined_ra", "with_frame_pointer"], 1, "wrong-cfi"),
    ("save", ["boom", "omits_rbp_rule", "with_frame_pointer"], 2, "lost-register"),
    ("cold", ["boom", "has_fragment.cold", "with_frame_pointer"], 1, "no-fde"),
    ("generated", ["boom", None, "with_frame_pointer"], 1, "generated-code"),
])
def test_caller_is_recovered_by_code_analysis(scenario_program, tmp_path, scenario, expected, frame, cause):
    thread, = get_threads(dump_core(f"{scenario_program} {scenario}", tmp_path))
    assert get_frame_symbols(thread)[:len(expected) + 1] == [*expected, "main"] and thread["repaired"]
    assert thread["frames"][len(expected) - 1]["found_by"] == "code"
    assert (thread["broken"]["frame"], thread["broken"]["cause"]) == (frame, cause)


@pytest.mark.parametrize("scenario, frame", [("no-call", 1), ("returned", 0)])
def test_an_overwritten_return_address(scenario_program, tmp_path, scenario, frame):
    thread, = get_threads(dump_core(f"{scenario_program} {scenario}", tmp_path))
    assert (thread["lost"]["frame"], thread["lost"]["cause"]) == (frame, "overwritten")


def test_entry_after_the_start_of_a_symbol_skips_no_frame(scenario_program, tmp_path):
    thread, = get_threads(dump_core(f"{scenario_program} late", tmp_path))
    assert get_frame_symbols(thread)[:4] == ["boom", "has_late_entry", "with_frame_pointer", "main"]
    assert thread["complete"]


def test_a_stale_return_address_on_another_stack_is_not_trusted(scenario_program, tmp_path):
    thread, = get_threads(dump_core(f"{scenario_program} moved", tmp_path))
    assert (thread["lost"]["frame"], thread["lost"]["cause"]) == (1, "moved-stack")
    assert thread["frames"][2]["guessed"] and "main" in get_frame_symbols(thread)


def test_cycle_of_three_functions_is_collapsed(scenario_program, tmp_path):
    thread, = get_threads(dump_core(f"{scenario_program} cycle", tmp_path))
    fold, = thread["folds"]
    assert thread["stack_overflow"] and thread["complete"] and len(thread["frames"]) < 15
    assert sorted(get_frame_symbols(thread)[fold["frame"]:][:fold["length"]]) == ["first", "second", "third"]
    assert thread["frames"][-1]["number"] == len(thread["frames"]) - 1 + 3 * (fold["rounds"] - 1)


def test_aperiodic_recursion_omits_the_middle_frames(scenario_program, tmp_path):
    thread, = get_threads(dump_core(f"{scenario_program} random", tmp_path))
    assert thread["stack_overflow"] and thread["complete"] and "main" in get_frame_symbols(thread)
    assert len(thread["frames"]) <= 4096 < thread["frames"][-1]["number"]


def test_deep_stack_alone_is_not_an_overflow(scenario_program, tmp_path):
    thread, = get_threads(dump_core(f"{scenario_program} deep", tmp_path))
    assert not thread["stack_overflow"] and [fold["rounds"] for fold in thread["folds"]] == [5000]


@pytest.mark.parametrize("architecture", [*HOSTED, "aarch64"])
def test_other_architectures_without_unwind_tables(architecture, tmp_path):
    triplet, qemu = HOSTED.get(architecture, ("aarch64-linux-gnu", "aarch64"))
    require_tools(f"{triplet}-gcc")
    build_program(f"""{triplet}-gcc -O2 -fomit-frame-pointer -fno-asynchronous-unwind-tables \\
              -fno-unwind-tables -static "$S/no_unwind_tables.c" {get_core_writer_source(architecture)} -o app""",
                  tmp_path)
    thread, = get_threads(crash_in_qemu(qemu, tmp_path))
    assert get_frame_symbols(thread)[:4] == ["leaf", "with_alloca", "with_saves", "main"] and thread["repaired"]
    assert [frame["found_by"] for frame in thread["frames"][1:5]] == ["code"] * 4


@pytest.mark.parametrize("padding, found_by, cause", [(8, "cfi", None), (16, "code", "wrong-cfi")])
def test_arm_exidx_entry_is_checked_against_the_code(padding, found_by, cause, tmp_path):
    require_tools("arm-linux-gnueabihf-gcc")
    (tmp_path / "m.c").write_text("int middle(int *);\nint leaf(int *p) { return *p; }\n"
                                  "int main(void) { return middle(0) + 1; }\n")
    (tmp_path / "middle.s").write_text(f""".globl middle; .type middle,%function
        middle: .fnstart; push {{r4, lr}}; .save {{r4, lr}}; sub sp, #8; .pad #{padding}
        bl leaf; add sp, #8; pop {{r4, pc}}; .fnend; .size middle,.-middle
        .section .note.GNU-stack,"",%progbits\n""")
    build_program("arm-linux-gnueabihf-gcc -g -O1 -static m.c middle.s -o app", tmp_path)
    thread, = get_threads(crash_in_qemu("arm", tmp_path))
    assert get_frame_symbols(thread)[:3] == ["leaf", "middle", "main"] and thread["frames"][2]["found_by"] == found_by
    assert (thread["broken"] and thread["broken"]["cause"]) == cause
