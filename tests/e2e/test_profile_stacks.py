"""Unwinding, classifying and naming the samples of a profile."""

import platform
import struct
from collections import Counter

import pytest
from harness import TESTDATA, lint, require_tools, run_dwlint, run_shell
from perf_data import Event, PerfData
from test_profile_files import BASE, BP, IP, SP, STACK, count_samples, fold, parse_folded, read_program

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the sampled program is x86-64 assembly")

AX, CX = 0, 2  # bits of sample_regs_user on x86
BUILD_COMMAND = "gcc -nostdlib -static-pie -Wl,--build-id,-z,separate-code"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    directory = tmp_path_factory.mktemp("program")
    run_shell(f"{BUILD_COMMAND} {TESTDATA}/profiles/unwinding.s -o app", directory)
    return read_program(directory / "app")


def add_sample(program, profile, label, words, registers=None, **options):
    """`label` and the strings in `words` name addresses in `program`."""
    pc, *words = (BASE + program.symbols[word] if isinstance(word, str) else word for word in (label, *words))
    profile.add_sample(pc, {IP: pc, SP: STACK} | (registers or {}), profile.pack_words(*words), **options)


def get_counts(path):
    summary, = lint(path).json["profiles"]
    return [summary[f"{name}_count"] for name in ("broken", "repaired", "truncated")]


@pytest.mark.parametrize("label", ["in_leaf", "after_pop"])
def test_frame_pointer_is_restored_for_each_sample(program, tmp_path, label):
    """The first sample fills the rule cache. After the pop, the row names a slot that was not recorded."""
    profile = program.create_profile()
    for size in (1, 4, 2):
        words = ["after_leaf", *[0] * size, 0, "after_framed"]
        if label == "in_leaf":
            add_sample(program, profile, label, [STACK + 8 * (size + 2), *words])
        else:
            add_sample(program, profile, label, words, {BP: STACK + 8 * (size + 1)})
    assert fold(profile.write(tmp_path / "p")) == {"_start;framed;leaf": 3}


def test_cached_rule_does_not_accept_an_invalid_return_address(program, tmp_path):
    profile = program.create_profile()
    for return_address in ("after_leaf", "after_pop", "after_leaf"):
        add_sample(program, profile, "in_leaf", [STACK + 16, return_address, 0, "after_framed"])
    assert fold(profile.write(tmp_path / "p"), status=1) == {"_start;framed;leaf": 2, "leaf": 1}


@pytest.mark.parametrize("caller, words, registers", [
    ("aligned", ["in_aligned", *[0] * 9, "after_aligned"], {CX: STACK + 80}),
    ("spilling", ["in_spilling", STACK + 80, *[0] * 8, "after_spilling"], {AX: 0})])
def test_entry_stack_pointer_in_a_scratch_register_or_a_slot(program, tmp_path, caller, words, registers):
    profile = program.create_profile()
    for _ in range(2):
        add_sample(program, profile, "after_xor", words, registers)
    path = profile.write(tmp_path / "p")
    assert fold(path, status=1) == {f"_start;{caller};bare_leaf": 2}
    assert get_counts(path) == [2, 2, 0]


@pytest.mark.parametrize("words, expected_stack, repaired_count", [
    (["in_clone", 0, 0], "clone;bare_leaf", 1),
    (["in_locking", 0, "after_locking"], "_start;locking;bare_leaf", 1),
    (["in_locking", 0, 0], "locking;bare_leaf", 0)])
def test_only_the_child_of_clone_starts_a_thread(program, tmp_path, words, expected_stack, repaired_count):
    profile = program.create_profile()
    add_sample(program, profile, "in_bare_leaf", words)
    path = profile.write(tmp_path / "p")
    assert fold(path, status=1) == {expected_stack: 1}
    assert get_counts(path) == [1, repaired_count, 0]


@pytest.mark.parametrize("stack_size, expected_counts", [(512, [1, 0, 1]), (520, [1, 1, 0])])
def test_frame_without_an_fde_can_be_truncated(program, tmp_path, stack_size, expected_counts):
    profile = program.create_profile(events=[Event(stack_size=stack_size)])
    add_sample(program, profile, "in_large", [*[0] * 64, "after_large"])
    assert get_counts(profile.write(tmp_path / "p")) == expected_counts


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("tid, expected_size", [(1, 400), (2, None)])
def test_required_size_comes_from_a_complete_sample_of_the_thread(program, tmp_path, order, tid, expected_size):
    def write_profile(stack_size):
        profile = program.create_profile(events=[Event(stack_size=stack_size)])
        for size, sample_tid in [(46, 1), (0, tid)][::order]:
            add_sample(program, profile, "in_leaf", [STACK - 16, "after_leaf", *[0] * size, 0, "after_framed"],
                       {SP: STACK - 8 * (size + 4)}, tid=sample_tid)
        return profile.write(tmp_path / "p")

    summary, = lint(write_profile(256)).json["profiles"]
    assert (summary["truncated_count"], summary["required_stack_size"]) == (1, expected_size)
    assert get_counts(write_profile(392)) == [0, 0, 1] and get_counts(write_profile(400)) == [0, 0, 0]


def test_generated_code_has_the_names_of_its_own_process(program, tmp_path):
    generated = 0x10000000
    profile = program.create_profile()
    profile.add_mmap("//anon", generated, 0x1000)
    profile.add_fork(2, 1)
    arguments = []
    for pid in (1, 2):
        (tmp_path / f"perf-{pid}.map").write_text(f"{generated:x} 10 inner{pid}\n{generated + 16:x} 10 outer\n")
        arguments.append(f"--jit-map={tmp_path}/perf-{pid}.map")
        add_sample(program, profile, generated, [STACK + 16, generated + 20, 0, "after_framed"], {BP: STACK}, pid=pid)
    assert fold(*arguments, profile.write(tmp_path / "p"), status=1) == {
        "_start;outer;inner1": 1, "_start;outer;inner2": 1}


# Each expression leaves 4 on a 32-bit stack machine, and another value on a 64-bit one.
@pytest.mark.parametrize("operations", [
    "0x09, 0xff, 0x08, 30, 0x25, 0x23, 1",  # (-1 >> 30) + 1
    "0x0c, 0, 0, 0, 0x80, 0x30, 0x2d, 0x32, 0x24",  # (0x80000000 < 0) << 2
    "0x0c, 0xf8, 0xff, 0xff, 0xff, 0x09, 0xfe, 0x1b"])  # 0xfffffff8 / -2
def test_expression_has_the_word_size_of_the_target(tmp_path, operations):
    (tmp_path / "a.s").write_text(f"""
        .globl _start
_start: .cfi_startproc
        .cfi_undefined %eip
        call leaf
after_leaf:
        hlt
        .cfi_endproc
leaf:   .cfi_startproc
        .cfi_escape 0x0f, {operations.count(",") + 4}, 0x74, 0, {operations}, 0x22
        ret
        .cfi_endproc
        .type _start, @function; .size _start, leaf - _start
        .type leaf, @function; .size leaf, 1
""")
    run_shell(f"{BUILD_COMMAND} -m32 a.s -o app", tmp_path)
    program = read_program(tmp_path / "app")
    profile = PerfData()
    program.add_mapping(profile, 0x10000)
    pc, return_address = (0x10000 + program.symbols[name] for name in ("leaf", "after_leaf"))
    profile.add_sample(pc, {IP: pc, SP: 0xff000000}, struct.pack("<II", return_address, 0), abi=1)
    assert fold(profile.write(tmp_path / "p")) == {"_start;leaf": 1}


def test_stacks_equal_those_of_perf_script(tmp_path):
    require_tools("perf")
    run_shell(f"gcc -std=gnu23 -O1 -pthread {TESTDATA}/profiles/workload.c -o app", tmp_path)
    record = "HOME=. perf record -q -N --no-bpf-event -F 1000 -e cpu-clock:u --call-graph dwarf -o p ./app"
    if run_shell(f"{record} 2>/dev/null || echo failed", tmp_path):
        pytest.skip("the kernel does not allow perf record")
    samples = run_shell("HOME=. perf script --no-inline -F ip,sym -i p", tmp_path).split("\n\n")
    expected = Counter(";".join(sample.split()[::-2]) for sample in samples)
    actual = parse_folded(run_dwlint("--format=folded", tmp_path / "p").stdout)
    # perf 6.1 loses the callers after an exec, so that process is not compared.
    for suffix in ("run_thread;spin", "main;run_child;spin"):
        stack, = (stack for stack in actual if stack.endswith(suffix))
        assert actual[stack] == count_samples(expected, suffix) > 0
        assert [other.count(";") for other in expected if other.endswith(suffix)] == [stack.count(";")]
