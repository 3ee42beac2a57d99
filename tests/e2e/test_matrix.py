"""Builds across compilers, linkers, languages and architectures: none may get a false positive."""

import subprocess

import pytest
from harness import DWLINT, TESTDATA, lint, require_tools, run_shell

C = "$S/m.c $S/a.c $S/b.c $S/d.c"
CXX = "$S/xm.cc $S/xa.cc $S/xb.cc"
LLD = "--ld-path=$(command -v ld.lld-22)"
GC = "-ffunction-sections -fdata-sections -Wl,--gc-sections"

BUILD_ID = "-Wl,--build-id"

# Each command runs with the default GCC and with gcc 12. $V is the version suffix of the compiler's name.
GCC_BUILDS = {
    "gcc-O0": f"gcc$V -g {C}",
    "gcc-split-stack": f"gcc$V -g -O2 -fsplit-stack {C}",
    "g++-avx": f"g++$V -g -O3 -mavx2 '{TESTDATA}/code/frames.cc'",
    "gcc-static": f"gcc$V -g -O2 -static {C}",
    "gcc-dwarf2": f"gcc$V -gdwarf-2 -O2 {C}",
    "gcc-dwarf64": f"gcc$V -g -gdwarf64 -O2 {C}",
    "gcc-split-dwarf": f"gcc$V -g -O2 -gsplit-dwarf {C}",
    "gcc-sframe": f"gcc$V -g -O2 -Wa,--gsframe {C}",
    "gcc-lto": f"gcc$V -g -O2 -flto -gz {C}",
    "gcc-gold-dead-object": f"gcc$V -g -O2 -fuse-ld=gold -Wl,--gc-sections $S/deadobj.c {C}",
    "gcc-bfd-dead-inlines": f"gcc$V -gdwarf-4 -O2 {GC} $S/dead.c {C}",
    "gcc-mold-icf": f"gcc$V -g -O2 -fuse-ld=mold {GC} -Wl,--icf=all {C}",
    "g++-bfd": f"g++$V -g -O2 {CXX}",
    "g++-O3-lto": f"g++$V -g -O3 -flto {CXX}",
    "g++-gold-icf": f"g++$V -gdwarf-4 -O2 -fuse-ld=gold {GC} -Wl,--icf=all {CXX}",
    "g++-mixed-levels": "g++$V -g -O2 -c $S/xm.cc; g++$V -g -c $S/xa.cc; g++$V -g -Os $S/xb.cc xm.o xa.o",
}
GCC_SUFFIXES = {"default-gcc": "", "gcc-12": "-12"}

OTHER_BUILDS = {
    "clang-kcfi": f"clang-22 -g -O2 -fsanitize=kcfi {C}",
    "clang14-dwarf4": f"clang-14 -gdwarf-4 -O2 -gdwarf-aranges {C}",
    "clang-lld-icf": f"clang++-22 -g -O2 {LLD} {GC} -Wl,--icf=all {CXX}",
    "clang-thin-lto": f"clang++-22 -g -O2 -flto=thin {LLD} {CXX}",
    "clang-g1": f"clang++-22 -g1 -O2 {CXX}",
    "clang-merged-calls": "clang-22 -g -O2 $S/merge.c",
    "clang-arm": f"clang-22 --target=arm-linux-gnueabihf -g -O2 {LLD} {C}",
    "clang-riscv": f"clang-22 --target=riscv64-linux-gnu -g -O2 {LLD} {C}",
    **{target: f"{target}-gcc -g -Os {GC} {C}" for target in (
        "aarch64-linux-gnu", "arm-linux-gnueabihf", "i686-linux-gnu", "powerpc64le-linux-gnu", "riscv64-linux-gnu",
        "s390x-linux-gnu")},
    "rust": f"rustc -g -O -Clink-arg={BUILD_ID} $S/r.rs",
    "go": "go build -o a.out $S/g.go",
    "fortran": f"gfortran -g -O2 {BUILD_ID} $S/f.f90",
}


def expand_gcc_versions(name, command):
    """Return a (name, command) parameter for each of GCC_SUFFIXES. GCC 16 needs BUILD_ID to write a build id."""
    return [pytest.param(name, f"{command.replace('$V', suffix)} {BUILD_ID}", id=f"{name}-{version}")
            for version, suffix in GCC_SUFFIXES.items()]


BUILDS = [
    *(parameter for name, command in GCC_BUILDS.items() for parameter in expand_gcc_versions(name, command)),
    *(pytest.param(name, command, id=name) for name, command in OTHER_BUILDS.items()),
]

# True positives: the toolchains have these defects. A build that is not listed must have no warning.
DEAD_AT_ZERO = "aranges-early-terminator dead-code-shadows"
ARM_TABLES = "fde-debug-only fde-missing-nodebug"
WARNINGS = {
    "gcc-split-dwarf": "location-wrong-address",  # .debug_addr has a TLS variable's address, not its offset
    "gcc-gold-dead-object": "dead-code-shadows",
    "gcc-bfd-dead-inlines": DEAD_AT_ZERO,
    "gcc-mold-icf": DEAD_AT_ZERO,
    "clang-g1": "inline-no-name",
    "clang-merged-calls": "call-no-line",
    "clang-arm": f"cfi-wrong-between-calls {ARM_TABLES}",  # clang emits no epilogue CFI for ARM
    "aarch64-linux-gnu": DEAD_AT_ZERO,
    "arm-linux-gnueabihf": f"{DEAD_AT_ZERO} {ARM_TABLES}",
    "i686-linux-gnu": DEAD_AT_ZERO,
    "powerpc64le-linux-gnu": "dead-code-shadows",
    "riscv64-linux-gnu": "aranges-early-terminator fde-debug-only",
    "s390x-linux-gnu": DEAD_AT_ZERO,
    "rust": "call-no-line",
    "go": "location-clobbered location-wrong-size build-id-missing",
}

# These replace WARNINGS for the default GCC.
DEFAULT_GCC_WARNINGS = {
    # Its libgcc links in pthread_create, and so glibc's clone and clone3, whose FDEs end before the system call.
    "gcc-static": "fde-partial",
    "gcc-split-dwarf": "",
    # Its libgcc has debug info, in which DW_OP_form_tls_address precedes its operand.
    "gcc-split-stack": "location-wrong-address",
    # The .debug_aranges sections of these builds have no (0, 0) tuple for discarded code.
    "gcc-bfd-dead-inlines": "dead-code-shadows",
    "gcc-mold-icf": "dead-code-shadows",
}

# The version of these compilers is not pinned, so their warnings may be a subset of WARNINGS.
UNPINNED_COMPILERS = {"rust", "go"}

# Each entry is (expected error rule, command).
FAULTY_BUILDS = [
    *expand_gcc_versions("fde-missing", f"gcc$V -g -O2 {C} $S/asm.S"),
    pytest.param("fde-unreachable", f"clang++-22 -g -O2 {LLD} $S/catcher.cc $S/empty.cc $S/thrower.cc",
                 id="lld-empty-function"),
]

# libdw resolves the dead-code tombstones of lld and mold to live addresses, so those builds are excluded.
COMPARED_WITH_LIBDW = {"gcc-O0", "gcc-dwarf2", "gcc-dwarf64", "gcc-lto", "g++-bfd", "clang14-dwarf4", "clang-thin-lto",
                       "clang-riscv", "i686-linux-gnu", "s390x-linux-gnu", "go", "fortran"}


def build_binary(command, directory):
    require_tools(command.split()[0], *(tool for tool in ("mold", "ld.lld-22") if tool in command))
    output = "" if "-o " in command else " -o a.out"
    run_shell(f"S='{TESTDATA}/healthy'; export GOCACHE=$PWD/cache GOFLAGS=; {command}{output}", directory)
    return directory / "a.out"


@pytest.mark.parametrize("name, command", BUILDS)
def test_valid_build(tmp_path, name, command):
    path = build_binary(command, tmp_path)
    report = lint(path)
    assert report.errors == [] and report.status == 0
    warnings = {f["rule"] for f in report.findings if f["severity"] == "warning"}
    expected_by_name = WARNINGS | DEFAULT_GCC_WARNINGS if command.startswith(("gcc ", "g++ ")) else WARNINGS
    expected = set(expected_by_name.get(name, "").split())
    assert warnings <= expected if name in UNPINNED_COMPILERS else warnings == expected
    assert all(report.file["coverage"][metric]["covered"] > 0 for metric in ("debug_info", "unwind", "lines", "calls"))
    if name in COMPARED_WITH_LIBDW:
        comparison_tool = DWLINT.parents[1] / "tests/unit/dwarf/compare-with-libdw"
        result = subprocess.run([comparison_tool, path], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


def test_default_gcc_build_lacks_only_a_build_id(tmp_path):
    """GCC 16 passes no --build-id to the linker by default."""
    report = lint(build_binary(f"gcc -g -O2 {C}", tmp_path))
    assert [f["rule"] for f in report.findings if f["severity"] != "note"] == ["build-id-missing"]
    assert report.status == 0


@pytest.mark.parametrize("rule, command", FAULTY_BUILDS)
def test_faulty_build(tmp_path, rule, command):
    assert [f["rule"] for f in lint(build_binary(command, tmp_path)).errors] == [rule]


FIRMWARE = """
    volatile int sink;
    __attribute__((noinline)) void work(int n) { while (n--) sink += n; }
    void dropped_long(void) { for (int i = 0; i < 9; i++) { work(i); sink ^= 5; work(sink); sink *= 3; work(7); } }
    void dropped_short(void) { sink = 1; }
    void reset(void) { for (;;) work(sink); }
    __attribute__((section(".vectors"))) void (*const vectors[8])(void) = {reset};
"""


@pytest.mark.parametrize("first_section", ["*(.text.reset)", "KEEP(*(.vectors))"])
@pytest.mark.parametrize("compiler", ["arm-linux-gnueabihf-gcc", "riscv64-linux-gnu-gcc", "gcc", "gcc-12",
                                      f"clang-22 --target=thumbv7m-none-eabi {LLD}"])
def test_firmware_with_live_and_dead_code_at_zero(tmp_path, compiler, first_section):
    (tmp_path / "f.c").write_text(FIRMWARE)
    (tmp_path / "f.ld").write_text(f"ENTRY(reset) SECTIONS {{ .text 0 : {{ {first_section} *(.text*) }} "
                                   ".ARM.exidx : { *(.ARM.exidx*) } .note : { *(.note*) } }")
    flags = "-g -O1 -fno-asynchronous-unwind-tables -fno-pic -static -nostdlib"
    report = lint(build_binary(f"{compiler} {flags} {GC} -T f.ld f.c", tmp_path))
    assert report.errors == []
    assert report.file["coverage"]["debug_info"] == {"covered": 2, "total": 2}
    assert report.file["coverage"]["calls"] == {"covered": 1, "total": 1}
    assert "dead-code-shadows" in report.rules or "riscv" in compiler  # whose linker zeroes the sizes too
    assert not report.rules & {"range-overlap", "symbol-mismatch", "line-gap", "line-outside-cu"}
