"""Reading perf.data, finding its modules, and reporting on it."""

import os
import platform
import re
import shutil
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

import perf_data
import pytest
from cores import dump_core
from harness import DWLINT, TESTDATA, lint, require_tools, run_dwlint, run_shell
from perf_data import CALLCHAIN_FIELDS, CONTEXT_USER, STACK_FIELDS, Event, PerfData, SampleType

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the sampled program is x86-64 assembly")

BASE = 0x7f0000000000
STACK = 0x7ffc00000000
BP, SP, IP = 6, 7, 8  # bits of sample_regs_user on x86
HEALTHY = "_start;outer;healthy"


@dataclass
class Program:
    path: Path
    symbols: dict
    build_id: bytes

    def add_mapping(self, profile, base=BASE, **options):
        options.setdefault("inode", self.path.stat().st_ino)
        profile.add_mmap(self.path, base + 0x1000, 0x1000, 0x1000, **options)

    def add_sample(self, profile, leaf="healthy", base=BASE, **options):
        pc, in_outer, in_start = (base + self.symbols[name] for name in (f"in_{leaf}", f"after_{leaf}", "after_outer"))
        stack = profile.pack_words(STACK + 16, in_outer, 0, in_start, 0)
        profile.add_sample(pc, {IP: pc, SP: STACK, BP: STACK}, stack, [CONTEXT_USER, pc, in_outer, in_start], **options)

    def create_profile(self, *leaves, **options):
        profile = PerfData(**options)
        self.add_mapping(profile)
        for leaf in leaves:
            self.add_sample(profile, leaf)
        return profile


def read_program(path, prefix=""):
    lines = run_shell(f"{prefix}nm --defined-only {path}", ".").splitlines()
    symbols = {columns[2]: int(columns[0], 16) for columns in map(str.split, lines)}
    return Program(path, symbols, bytes.fromhex(re.search(r"Build ID: (\w+)", run_shell(f"readelf -n {path}", "."))[1]))


def build_program(directory, flags=""):
    run_shell(f"gcc -nostdlib -static-pie -Wl,--build-id,-z,separate-code {flags} {TESTDATA}/profiles/frames.s -o app",
              directory)
    return read_program(directory / "app")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_program(tmp_path_factory.mktemp("program"))


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PERF_BUILDID_DIR", raising=False)
    return tmp_path / ".debug"


def parse_folded(text):
    lines = [line.rsplit(" ", 1) for line in text.splitlines()]
    stacks = {stack: int(count) for stack, count in lines}
    assert len(stacks) == len(lines)
    return stacks


def fold(*arguments, status=0, **options):
    result = run_dwlint("--format=folded", *arguments, **options)
    assert result.returncode == status, result.stderr
    return parse_folded(result.stdout)


def count_samples(stacks, suffix):
    return sum(count for stack, count in stacks.items() if stack.endswith(suffix))


# Reports

@pytest.fixture
def broken_profile(program, tmp_path):
    return program.create_profile(*["healthy"] * 5, *["undescribed"] * 2, *["misdescribed"] * 3).write(tmp_path / "p")


def test_healthy_profile_passes(program, tmp_path):
    path = program.create_profile("healthy", "healthy").write(tmp_path / "perf.data")
    report = lint(path)
    summary, = report.json["profiles"]
    assert report.status == 0 and report.findings == []
    assert [summary[key] for key in ("path", "sample_count", "broken_count", "breaks")] == [str(path), 2, 0, []]
    assert "2 samples with stacks, none broken" in run_dwlint(path).stdout
    assert run_dwlint("--quiet", path).stdout == ""


def test_breaks_are_listed_by_sample_count(program, broken_profile):
    report = lint(broken_profile)
    summary, = report.json["profiles"]
    assert [summary[f"{name}_count"] for name in ("sample", "broken", "repaired", "truncated")] == [10, 5, 5, 0]
    keys = ("module", "symbol", "address", "cause", "sample_count")
    assert [[item[key] for key in keys] for item in summary["breaks"]] == [
        [str(program.path), "misdescribed", hex(program.symbols["in_misdescribed"]), "wrong-cfi", 3],
        [str(program.path), "undescribed", hex(program.symbols["in_undescribed"]), "no-fde", 2]]
    assert report.status == 1 and sorted(report.get_symbols("profile-stack-broken")) == ["misdescribed", "undescribed"]


@pytest.mark.parametrize("output_format", ["text", "markdown", "sarif", "github", "gitlab", "junit"])
def test_each_format_shows_the_break(broken_profile, output_format):
    result = run_dwlint(f"--format={output_format}", broken_profile)
    assert result.returncode == 1
    for expected in ("profile-stack-broken", "misdescribed", "30.0%", "the machine code contradicts the CFI"):
        assert expected in result.stdout.replace("%25", "%")


def test_folded_stacks_are_repaired_and_merged_across_profiles(broken_profile, tmp_path):
    assert fold(broken_profile, shutil.copy(broken_profile, tmp_path / "copy"), status=1) == {
        HEALTHY: 10, "_start;outer;misdescribed": 6, "_start;outer;undescribed": 4}


def test_folded_name_cannot_add_a_frame_or_a_line(tmp_path):
    program = build_program(tmp_path)
    subprocess.run(["objcopy", "--redefine-sym", "healthy=a;b\nc", program.path], check=True)
    assert fold(program.create_profile("healthy").write(tmp_path / "p")) == {"_start;outer;a:b\\x0ac": 1}


def test_folded_core_has_every_frame_of_a_recursion(tmp_path):
    (tmp_path / "a.c").write_text("void recurse(int n) { if (n) recurse(n - 1); else *(volatile int *)0 = 1; }\n"
                                  "void _start(void) { recurse(99); }")
    run_shell("gcc -g -nostdlib -static -Wl,--build-id a.c -o app", tmp_path)
    stacks = fold("--fail-on=never", dump_core("./app", tmp_path))
    assert stacks == {"_start" + ";recurse" * 100: 1}


def test_folded_requires_stacks(program):
    result = run_dwlint("--format=folded", program.path)
    assert result.returncode == 2 and "--format folded requires a profile" in result.stderr


def test_baseline_accepts_known_breaks_at_any_count(program, broken_profile, tmp_path):
    program.create_profile("undescribed").write(tmp_path / "q")
    run_shell(f"mkdir old; mv q old/p; {DWLINT} --write-baseline baseline old/p", tmp_path)
    report = lint("--baseline", tmp_path / "baseline", broken_profile)
    assert report.get_symbols("profile-stack-broken") == ["misdescribed"]


def test_truncated_stack_is_not_broken(program, tmp_path):
    path = program.create_profile("healthy", events=[Event(stack_size=16)]).write(tmp_path / "p")
    report = lint(path)
    summary, = report.json["profiles"]
    assert report.status == 0 and (summary["truncated_count"], summary["broken_count"]) == (1, 0)
    assert "Truncated: 1 (100.0%)" in run_dwlint(path).stdout


def test_callchain_skips_the_caller_of_a_function_without_a_frame_record(program, tmp_path):
    path = program.create_profile("healthy", "undescribed", events=[Event(CALLCHAIN_FIELDS)]).write(tmp_path / "p")
    item, = lint(path).json["profiles"][0]["breaks"]
    assert (item["symbol"], item["cause"], item["sample_count"]) == ("undescribed", "no-frame-record", 1)


def test_lost_and_stackless_samples_are_counted_apart(program, tmp_path):
    profile = program.create_profile("healthy")
    profile.add_record(perf_data.RECORD_LOST, profile.pack_words(1, 7))
    profile.add_sample(0xffffffff81000000, pid=0)
    summary, = lint(profile.write(tmp_path / "p")).json["profiles"]
    assert (summary["sample_count"], summary["stackless_count"], summary["lost_count"]) == (1, 1, 7)


@pytest.mark.parametrize("leaves, options, arguments, message", [
    ([], {}, [], "the profile has no samples"),
    (["healthy"], {"events": [Event(perf_data.BASIC_FIELDS)]}, [], "record with --call-graph dwarf or -g"),
    (["healthy"], {"machine": "sparc64"}, [], "this architecture (sparc64)"),
    (["healthy"], {}, ["--fix"], "it is a profile"),
    (["healthy"], {}, ["--at=healthy"], "--at does not support profiles"),
    (["healthy"], {}, ["--select=fde-*"], "nothing was checked"),
])
def test_unchecked_profile_does_not_pass(program, tmp_path, leaves, options, arguments, message):
    result = run_dwlint(*arguments, program.create_profile(*leaves, **options).write(tmp_path / "p"))
    assert result.returncode == 2 and message in result.stderr


# Containers and layouts

@pytest.mark.parametrize("method", ["to_bytes", "to_pipe_bytes"])
@pytest.mark.parametrize("command", ["{} p", "cat p | {} -", "gzip p; {} p.gz", "mkdir d; mv p d; {} d"])
def test_containers(program, tmp_path, method, command):
    (tmp_path / "p").write_bytes(getattr(program.create_profile("healthy", "healthy"), method)())
    assert parse_folded(run_shell(command.format(f"{DWLINT} --format=folded"), tmp_path)) == {HEALTHY: 2}


def test_fifo(program, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    data = program.create_profile(*["healthy"] * 500).to_pipe_bytes()
    threading.Thread(target=(tmp_path / "fifo").write_bytes, args=[data], daemon=True).start()
    assert fold(tmp_path / "fifo") == {HEALTHY: 500}


def test_profile_among_binaries_is_skipped(program, broken_profile, tmp_path):
    shutil.copy(program.path, tmp_path)
    assert lint(tmp_path).json["profiles"] == []


@pytest.mark.parametrize("record_type", [perf_data.RECORD_COMPRESSED, perf_data.RECORD_COMPRESSED2])
@pytest.mark.parametrize("chunk_size", [37, 60000])
def test_compressed_records(program, tmp_path, record_type, chunk_size):
    profile = program.create_profile(*["healthy"] * 2000)
    profile.compress(chunk_size, record_type)
    assert fold(profile.write(tmp_path / "p")) == {HEALTHY: 2000}


@pytest.mark.parametrize("event", [
    Event(STACK_FIELDS | SampleType.ADDR | SampleType.ID | SampleType.STREAM_ID | SampleType.CPU | SampleType.PERIOD),
    Event(STACK_FIELDS | SampleType.READ, read_format=0b10111),
    Event(STACK_FIELDS | SampleType.READ, read_format=0b11111),
    Event(STACK_FIELDS | SampleType.RAW | SampleType.BRANCH_STACK),
    Event(STACK_FIELDS | SampleType.BRANCH_STACK, branch_sample_type=1 << 17 | 1 << 19),
    Event(STACK_FIELDS & ~SampleType.TIME, register_mask=1 << SP | 1 << IP),
    Event(CALLCHAIN_FIELDS),
])
def test_sample_layouts(program, tmp_path, event):
    assert fold(program.create_profile("healthy", events=[event]).write(tmp_path / "p")) == {HEALTHY: 1}


@pytest.mark.parametrize("method", ["to_bytes", "to_pipe_bytes"])
@pytest.mark.parametrize("id_field", [SampleType.IDENTIFIER, SampleType.ID | SampleType.CPU])
def test_events_with_different_layouts(program, tmp_path, method, id_field):
    events = [Event(STACK_FIELDS | id_field, id=7), Event(STACK_FIELDS | id_field | SampleType.PERIOD, 0x1c0, 64, id=3)]
    profile = program.create_profile("healthy", events=events)
    program.add_sample(profile, event=events[1])
    (tmp_path / "p").write_bytes(getattr(profile, method)())
    assert fold(tmp_path / "p") == {HEALTHY: 2}


def test_trace_data_and_unknown_records_are_skipped(program, tmp_path):
    profile = program.create_profile("healthy")
    profile.records += [profile.pack_record(perf_data.RECORD_AUXTRACE, profile.pack_words(300000, 0, 0, 0, 0)),
                        bytes(300000), profile.pack_record(60, bytes(8)), profile.pack_record(200, bytes(8))]
    program.add_sample(profile)
    assert fold(profile.write(tmp_path / "p")) == {HEALTHY: 2}


def test_deferred_callchain(program, tmp_path):
    profile = program.create_profile(events=[Event(CALLCHAIN_FIELDS)])
    for cookie in (4, 5, 5):
        profile.add_sample(0, callchain=[perf_data.CONTEXT_KERNEL, 1 << 63, perf_data.CONTEXT_USER_DEFERRED, cookie])
    addresses = [BASE + program.symbols[name] for name in ("in_healthy", "after_healthy", "after_outer")]
    profile.add_record(perf_data.RECORD_CALLCHAIN_DEFERRED, profile.pack_words(5, 3, *addresses))
    assert fold(profile.write(tmp_path / "p")) == {HEALTHY: 2}
    assert lint(tmp_path / "p").json["profiles"][0]["lost_count"] == 1


@pytest.mark.parametrize("compiler, machine, byte_order, call, link_bit, sp_bit, pc_bit", [
    ("s390x-linux-gnu-gcc", "s390x", ">", "brasl %r14,", 14, 15, 33),
    ("aarch64-linux-gnu-gcc", "aarch64", "<", "bl", 30, 31, 32),
    ("riscv64-linux-gnu-gcc", "riscv64", "<", "jal", 1, 2, 0),
])
def test_other_architectures(tmp_path, compiler, machine, byte_order, call, link_bit, sp_bit, pc_bit):
    require_tools(compiler)
    (tmp_path / "a.c").write_text("void leaf(void) {}")
    (tmp_path / "b.s").write_text(".globl _start; .type _start, %function\n"
                                  f"_start: .cfi_startproc; .cfi_undefined {link_bit}\n"
                                  f"{call} leaf; after_call: nop; .cfi_endproc; .size _start, . - _start\n")
    run_shell(f"{compiler} -O2 -funwind-tables -nostdlib -shared -Wl,--build-id,-Bsymbolic a.c b.s -o app",
              tmp_path)
    program = read_program(tmp_path / "app", compiler.removesuffix("gcc"))
    profile = PerfData([Event(register_mask=(2 << max(pc_bit, 31)) - 1)], machine, byte_order,
                       {program.path: program.build_id})
    profile.add_mmap(program.path, BASE, 0x1000)
    pc = BASE + program.symbols["leaf"]
    profile.add_sample(pc, {pc_bit: pc, sp_bit: STACK, link_bit: BASE + program.symbols["after_call"]}, bytes(200))
    assert fold(profile.write(tmp_path / "p")) == {"_start;leaf": 1}


def test_32_bit_process_beside_a_64_bit_one(program, tmp_path):
    (tmp_path / "a.s").write_text(".globl _start; .type _start, @function\n"
                                  "_start: .cfi_startproc; .cfi_undefined %eip\n"
                                  "call leaf; after_call: hlt; .cfi_endproc; .size _start, . - _start\n"
                                  ".type leaf, @function; leaf: .cfi_startproc; ret; .cfi_endproc; .size leaf, 1\n")
    run_shell("gcc -m32 -nostdlib -static -Wl,--build-id a.s -o app", tmp_path)
    narrow = read_program(tmp_path / "app")
    profile = program.create_profile("healthy")
    pc = narrow.symbols["leaf"]
    profile.add_mmap(narrow.path, pc & ~0xfff, 0x1000, 0x1000, pid=2, build_id=narrow.build_id)
    profile.add_sample(pc, {IP: pc, SP: 0xffff0000}, profile.pack("II", narrow.symbols["after_call"], 9), pid=2, abi=1)
    assert fold(profile.write(tmp_path / "p")) == {HEALTHY: 1, "_start;leaf": 1}


# Order and address spaces

def test_mapping_from_another_cpu_in_the_next_round(program, tmp_path):
    profile = PerfData()
    program.add_sample(profile, time=200)
    profile.finish_round()
    program.add_mapping(profile, time=100)
    profile.add_mmap("//anon", BASE, 0x2000, time=300)
    program.add_sample(profile, time=250)
    profile.finish_round()
    assert fold(profile.write(tmp_path / "p")) == {HEALTHY: 2}


def test_fork_copies_and_exec_clears_the_mappings(program, tmp_path):
    profile = program.create_profile()
    profile.add_fork(2, 1)
    profile.add_fork(3, 1)
    profile.add_fork(1, 1, tid=4)
    profile.add_exec("other", pid=3)
    program.add_mapping(profile, BASE + 0x10000)
    for pid, tid in ((1, 1), (1, 4), (2, 2)):
        program.add_sample(profile, pid=pid, tid=tid)
    program.add_sample(profile, base=BASE + 0x10000, tid=4)
    assert fold(profile.write(tmp_path / "p")) == {HEALTHY: 4}
    program.add_sample(profile, pid=3)
    program.add_sample(profile, pid=2, base=BASE + 0x10000)
    stacks = parse_folded(run_dwlint("--format=folded", profile.write(tmp_path / "p")).stdout)
    assert count_samples(stacks, "[unknown]") == 2


@pytest.mark.parametrize("start, size, is_executable, is_replaced", [
    (0, 0x1001, True, False), (0x1800, 0x10, False, False), (0x1001, 0x800, False, True), (0, 0x10000, True, True)])
def test_remapping_replaces_only_what_it_overlaps(program, tmp_path, start, size, is_executable, is_replaced):
    profile = program.create_profile("healthy")
    profile.add_mmap("//anon", BASE + start, size, is_executable=is_executable)
    program.add_sample(profile)
    stacks = parse_folded(run_dwlint("--format=folded", profile.write(tmp_path / "p")).stdout)
    assert (stacks[HEALTHY], count_samples(stacks, "[unknown]")) == ((1, 1) if is_replaced else (2, 0))


def test_process_outlives_its_leader_and_many_other_exits(program, tmp_path):
    profile = program.create_profile()
    profile.add_fork(1, 1, tid=2)
    profile.add_exit(1)
    for pid in range(10, 3000):
        profile.add_fork(pid, 5)
        profile.add_exit(pid)
    profile.add_exit(1, tid=2)
    program.add_sample(profile, tid=2)
    assert fold(profile.write(tmp_path / "p")) == {HEALTHY: 1}


def test_memory_does_not_grow_with_the_samples(program, tmp_path):
    require_tools("/usr/bin/time")
    peak_sizes = []
    for round_count in (10, 100):
        profile = program.create_profile(events=[Event(stack_size=8192)])
        for _ in range(round_count):
            program.add_sample(profile)
            profile.records += profile.records[-1:] * 49
            profile.finish_round()
        profile.write(tmp_path / "p")
        run_shell(f"ASAN_OPTIONS=quarantine_size_mb=0 /usr/bin/time -f %M -o peak {DWLINT} p", tmp_path)
        peak_sizes.append(int((tmp_path / "peak").read_text()))
    assert peak_sizes[1] < peak_sizes[0] + 4096


# Modules

def test_address_differs_from_file_offset(tmp_path):
    program = build_program(tmp_path, "-Wl,-Ttext=0x5000")
    profile = PerfData()
    profile.add_mmap(program.path, BASE + 0x5000, 0x1000, 0x1000, build_id=program.build_id)
    program.add_sample(profile)
    assert fold(profile.write(tmp_path / "p")) == {HEALTHY: 1}


@pytest.mark.parametrize("source", ["header", "pipe", "mmap"])
def test_rebuilt_module_is_a_mismatch_unless_it_is_cached(program, tmp_path, cache_directory, source):
    rebuilt = build_program(tmp_path, "-Wl,--build-id=0x1234567812345678")
    profile = PerfData(build_ids={} if source == "mmap" else {rebuilt.path: program.build_id})
    rebuilt.add_mapping(profile, build_id=program.build_id if source == "mmap" else None)
    program.add_sample(profile)
    (tmp_path / "p").write_bytes(profile.to_pipe_bytes() if source == "pipe" else profile.to_bytes())
    report = lint(tmp_path / "p")
    assert report.status == 1 and report.rules == {"core-module-mismatch"}

    entry = cache_directory / ".build-id" / program.build_id.hex()[:2] / program.build_id.hex()[2:]
    entry.mkdir(parents=True)
    shutil.copy(program.path, entry / "elf")
    assert fold(tmp_path / "p") == {HEALTHY: 1}


def test_missing_module_is_reported_only_if_it_has_samples(program, tmp_path):
    profile = PerfData(build_ids={"/nonexistent/app": program.build_id})
    profile.add_mmap("/nonexistent/unused.so", 0x10000, 0x1000)
    profile.add_mmap("/nonexistent/app (deleted)", BASE + 0x1000, 0x1000, 0x1000)
    program.add_sample(profile)
    path = profile.write(tmp_path / "p")
    finding, = lint(path).findings
    assert finding["rule"] == "core-module-missing" and program.build_id.hex() in finding["message"]
    assert "/nonexistent/app" in run_dwlint(path).stdout
    assert fold("--sysroot", program.path.parent, path) == {HEALTHY: 1}
    assert fold("--select=profile-*,core-*", program.path, path) == {HEALTHY: 1}


@pytest.mark.parametrize("name, broken_count", [("ld-linux-x86-64.so.2", 0), ("libother.so", 1)])
def test_entry_code_of_the_loader_needs_no_fde(program, tmp_path, name, broken_count):
    (tmp_path / "a.s").write_text(".globl _start; .type _start, @function\n_start: nop; jmp *%r12; .size _start, 4\n")
    run_shell(f"gcc -nostdlib -shared -Wl,--build-id,-e,_start,-z,separate-code a.s -o {name}", tmp_path)
    loader = read_program(tmp_path / name)
    profile = program.create_profile()
    loader.add_mapping(profile, BASE + 0x10000)
    pc = BASE + 0x10000 + loader.symbols["_start"]
    profile.add_sample(pc, {IP: pc, SP: STACK}, bytes(64))
    assert lint(profile.write(tmp_path / "p")).json["profiles"][0]["broken_count"] == broken_count


def test_other_inode_without_build_id_is_unverified(program, tmp_path):
    profile = PerfData()
    program.add_mapping(profile, inode=program.path.stat().st_ino + 1)
    program.add_sample(profile)
    assert lint(profile.write(tmp_path / "p")).rules == {"core-module-unverified"}
    profile.build_ids[program.path] = program.build_id
    assert lint(profile.write(tmp_path / "p")).rules == set()


# Damaged files

def replace_bytes(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement):]


@pytest.mark.parametrize("corrupt, sample_count, message", [
    (lambda data, last: data[:last + 100], 2, "its data section ends at offset"),
    (lambda data, last: data[:-1], 3, "its feature section ends at offset"),
    (lambda data, last: replace_bytes(data[:last], 48, bytes(8)), 2, "perf record was killed"),
    (lambda data, last: replace_bytes(data, last + 6, bytes(2)), 2, "has size 0, expected at least 8"),
    (lambda data, last: replace_bytes(data, last + 32, b"\xff" * 8), 2, "does not match the sample_type"),
    (lambda data, last: replace_bytes(data, 16, bytes(8)), 0, "invalid attr_size 0"),
    (lambda data, last: data[:50], 0, "the header has 50 of 104 bytes"),
])
def test_damaged_file_gives_what_can_be_read(program, tmp_path, corrupt, sample_count, message):
    profile = program.create_profile(*["healthy"] * 3)
    data = profile.to_bytes()
    (tmp_path / "p").write_bytes(corrupt(data, data.index(profile.records[-1])))
    result = run_dwlint("--format=folded", tmp_path / "p")
    assert result.returncode == 2 and message in result.stderr
    assert parse_folded(result.stdout) == ({HEALTHY: sample_count} if sample_count else {})


def test_truncated_pipe_keeps_its_findings(program, tmp_path):
    (tmp_path / "p").write_bytes(program.create_profile("undescribed", "healthy").to_pipe_bytes()[:-9])
    report = lint(tmp_path / "p")
    assert report.status == 2 and "is incomplete" in report.stderr
    assert report.get_symbols("profile-stack-broken") == ["undescribed"]


def test_truncated_compressed_stream(program, tmp_path):
    profile = program.create_profile(*["healthy"] * 2000)
    profile.compress(100)
    del profile.records[len(profile.records) // 2:]
    assert 0 < fold(profile.write(tmp_path / "p"), status=2)[HEALTHY] < 2000


# perf record

@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    require_tools("perf")
    directory = tmp_path_factory.mktemp("workload")
    run_shell(f"gcc -std=gnu23 -O0 -pthread {TESTDATA}/profiles/workload.c -o workload", directory)
    command = "perf record -N --no-bpf-event -e cpu-clock:u -o probe true"
    if subprocess.run(command.split(), cwd=directory, capture_output=True).returncode:
        pytest.skip("the kernel does not allow perf record")
    return directory / "workload"


@pytest.mark.parametrize("options", ["--call-graph dwarf -o p", "--call-graph dwarf -z -e task-clock:u -o p",
                                     "--call-graph dwarf -o - >p", "--call-graph dwarf --threads -o p", "-g -o p"])
def test_perf_record(workload, tmp_path, options):
    run_shell(f"perf record -q --no-bpf-event -F 1000 -e cpu-clock:u {options} {workload}", tmp_path)
    report = lint(tmp_path / "p")
    assert report.status < 2 and report.rules <= {"profile-stack-broken"}
    stacks = parse_folded(run_dwlint("--format=folded", tmp_path / "p").stdout)
    for suffix in ("run_thread;spin", "main;run_child;spin", "main;run_after_exec;spin"):
        assert count_samples(stacks, suffix) >= 5
    summary, = report.json["profiles"]
    assert sum(stacks.values()) == summary["sample_count"]
    expected_count = len(run_shell("perf script -G -F tid -i p", tmp_path).split())
    assert summary["sample_count"] + summary["stackless_count"] == expected_count
