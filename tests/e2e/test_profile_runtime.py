"""Samples in run-time routines, the names of frames, and the attribution of samples to findings."""

import platform
import re

import pytest
from harness import TESTDATA, lint, run_dwlint, run_shell
from perf_data import CALLCHAIN_FIELDS, CONTEXT_USER, Event
from test_profile_files import BASE, STACK, build_program, fold, read_program
from test_profile_stacks import BUILD_COMMAND, add_sample, get_counts

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the sampled program is x86-64 assembly")

SIGNAL_CONTEXT_PREFIX = [0] * 20  # the words of ucontext_t before rsp and rip


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    directory = tmp_path_factory.mktemp("program")
    run_shell(f"{BUILD_COMMAND} {TESTDATA}/profiles/runtime.s -o app", directory)
    return read_program(directory / "app")


def write_sample(program, directory, label, words):
    profile = program.create_profile(events=[Event(stack_size=512)])
    add_sample(program, profile, label, words)
    return profile.write(directory / "p")


@pytest.mark.parametrize("stack_pointer, expected_stack, expected_counts", [
    (STACK + 8 * 32, "_start;handler;__restore_rt;handler", [0, 0, 0]),
    (STACK + (1 << 30), "handler;__restore_rt;handler", [0, 0, 1])])
def test_alternate_signal_stack_is_truncated(program, tmp_path, stack_pointer, expected_stack, expected_counts):
    words = ["__restore_rt", *SIGNAL_CONTEXT_PREFIX, stack_pointer, "in_handler", *[0] * 9, "after_call"]
    path = write_sample(program, tmp_path, "in_handler", words)
    assert (fold(path), get_counts(path)) == ({expected_stack: 1}, expected_counts)


def test_sample_in_sigreturn_is_repaired(program, tmp_path):
    words = [*SIGNAL_CONTEXT_PREFIX, STACK + 8 * 32, "in_handler", *[0] * 10, "after_call"]
    path = write_sample(program, tmp_path, "in_sigreturn", words)
    stack, = fold(path)
    assert stack.startswith("_start;handler;") and get_counts(path) == [1, 1, 0]


@pytest.mark.parametrize("name, expected_counts", [
    ("swapcontext", [0, 0, 1]), ("_Unwind_Resume", [0, 0, 1]), ("__start_context", [0, 0, 0]), ("handler", [1, 0, 0])])
def test_invalid_return_address_during_a_stack_switch(program, tmp_path, name, expected_counts):
    assert get_counts(write_sample(program, tmp_path, f"in_{name}", [1])) == expected_counts


@pytest.mark.parametrize("name, status", [("clone3", 0), ("clone_list", 1), ("raw_call", 1)])
def test_only_the_gap_of_a_clone_wrapper_is_excused(program, tmp_path, name, status):
    path = write_sample(program, tmp_path, f"in_{name}", ["after_call"])
    assert fold(path, status=status) == {f"_start;{name}": 1}
    assert get_counts(path) == [1, 1, 0]
    assert ("sampled-runtime-stub" in run_dwlint("--format=json", path).stdout) == (status == 0)


@pytest.mark.parametrize("name, status", [("event_loop", 1), ("start_thread", 0), ("_start", 0)])
def test_function_that_never_returns_needs_a_frame_record(program, tmp_path, name, status):
    profile = program.create_profile(events=[Event(CALLCHAIN_FIELDS)])
    pc = BASE + program.symbols[name]
    profile.add_sample(pc, callchain=[CONTEXT_USER, pc])
    assert fold(profile.write(tmp_path / "p"), status=status) == {name: 1}


@pytest.mark.parametrize("flags", ["", "-Wl,-z,ibtplt", "-Wl,--no-ld-generated-unwind-info"])
def test_plt_entries_and_aliases_have_the_names_of_perf(tmp_path, flags):
    (tmp_path / "a.s").write_text("""
        .globl _start, __long_name, __short
        .weak weak
        .irp name, _start, weak, __short, __long_name
        .type \\name, @function; .size \\name, 11
        .endr
        .set _start, end + 1
weak: __short: __long_name:
        .cfi_startproc
        .cfi_undefined %rip
        call first@plt
after_call:
        call second@plt
        hlt
end:    .cfi_endproc
        .fill 12, 1, 0xf4
""")
    run_shell(f"gcc -nostdlib -shared -Wl,--build-id,-z,separate-code {flags} a.s -o app", tmp_path)
    entries = re.findall(r"^(\w+) <(\w+@plt)>:", run_shell("objdump -d app", tmp_path), re.M)
    program = read_program(tmp_path / "app")
    profile = program.create_profile()
    for address, _ in entries:
        for offset in (0, 4 if "ibt" in flags else 6):
            add_sample(program, profile, BASE + int(address, 16) + offset, ["after_call"])
    assert fold(profile.write(tmp_path / "p")) == {"__long_name;first@plt": 2, "__long_name;second@plt": 2}


def test_functions_without_symbols_have_separate_breaks(tmp_path):
    (tmp_path / "a.s").write_text("""
        .globl _start
_start: .cfi_startproc
        .cfi_undefined %rip
        call first
after_call:
        call second
        hlt
        .cfi_endproc
        .irp name, first, second
\\name: .cfi_startproc
        push %rbx
in_\\name:
        pop %rbx
        ret
        .cfi_endproc
        .endr
""")
    run_shell(f"{BUILD_COMMAND} a.s -o app", tmp_path)
    program = read_program(tmp_path / "app")
    run_shell("strip app", tmp_path)
    profile = program.create_profile()
    for label in ("in_first", "in_second", "in_second"):
        add_sample(program, profile, label, [0, "after_call"])
    summary, = lint(profile.write(tmp_path / "p")).json["profiles"]
    assert [(int(item["address"], 16), item["sample_count"]) for item in summary["breaks"]] == [
        (program.symbols["in_second"], 2), (program.symbols["in_first"], 1)]


@pytest.mark.parametrize("has_build_id", [True, False])
@pytest.mark.parametrize("frequent, rare", [("undescribed", "misdescribed"), ("misdescribed", "undescribed")])
def test_findings_are_ranked_by_the_samples_that_they_break(tmp_path, frequent, rare, has_build_id):
    (tmp_path / "other").mkdir()
    program = build_program(tmp_path)
    build_program(tmp_path / "other", "-Wl,--build-id=0x12345678")
    if not has_build_id:
        run_shell("objcopy -R .note.gnu.build-id app && objcopy -R .note.gnu.build-id other/app", tmp_path)
    run_shell("cp app copy" if has_build_id else "ln -s app copy", tmp_path)
    path = program.create_profile("healthy", rare, *[frequent] * 3).write(tmp_path / "p")
    output = run_dwlint(tmp_path / "other/app", tmp_path / "copy", path).stdout
    counts = dict(re.findall(r"^([\w-]+): .*; breaks (\d+) sample", output, re.M))
    rules = {"undescribed": "fde-missing", "misdescribed": "cfi-wrong-between-calls"}
    assert counts == {rules[frequent]: "3", rules[rare]: "1"}
    assert re.findall(r"/(app|copy):0x\w+: (?:error|warning)", output) == ["copy", "app"] * 2
    assert "core-module-unverified" not in output  # other/app does not replace the file that ran
