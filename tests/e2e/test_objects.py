"""Object files, whose relocations dwlint applies itself, and archives of them."""

import pytest
from elf_file import ElfFile
from harness import lint, require_tools, run_dwlint
from samples import build_sample

GCC_TARGETS = ["x86_64-linux-gnu", "i686-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf", "riscv64-linux-gnu",
               "powerpc64le-linux-gnu", "s390x-linux-gnu"]
DECODED_TARGETS = GCC_TARGETS + ["thumbv7m-none-eabi", "armv7-none-eabi", "riscv32-none-elf", "powerpc64-linux-gnu",
                                 "aarch64_be-linux-gnu"]
OTHER_TARGETS = ["mips-linux-gnu", "mips64el-linux-gnuabi64", "mips64-linux-gnuabi64", "powerpc-linux-gnu",
                 "sparc64-linux-gnu", "loongarch64-linux-gnu"]


def get_errors_and_warnings(report):
    return [finding for finding in report.findings if finding["severity"] != "note"
            and finding["rule"] != "fde-debug-only"]


def count_unverified(coverage):
    return coverage["cfi_verified"]["total"] - coverage["cfi_verified"]["covered"]


@pytest.mark.parametrize("flags", ["-O0", "-O2 -ffunction-sections"])
@pytest.mark.parametrize("target", GCC_TARGETS)
def test_object_report_matches_the_linked_library(target, flags, tmp_path):
    require_tools(f"{target}-gcc")
    build_sample(f"""{target}-gcc -g -fPIC -fasynchronous-unwind-tables {flags} -c "$INPUTS/relocations.c" -o a.o
             {target}-gcc -shared -nostdlib a.o -o a.so""", tmp_path)
    unlinked, linked = lint(tmp_path / "a.o"), lint(tmp_path / "a.so")
    assert get_errors_and_warnings(unlinked) == []
    assert unlinked.skipped - linked.skipped <= {"build-id-missing", "segment-mismatch", "fde-unreachable",
                                                 "build-id-duplicate", "section-not-loaded",
                                                 "frame-no-header", "frame-no-table", "frame-unterminated"}
    object_coverage, library_coverage = unlinked.file["coverage"], linked.file["coverage"]
    assert object_coverage["calls"] == library_coverage["calls"] and object_coverage["calls"]["covered"] >= 9
    assert object_coverage["debug_info"]["covered"] == library_coverage["debug_info"]["covered"]
    assert object_coverage["lines"]["covered"] == object_coverage["lines"]["total"] > 0
    assert count_unverified(object_coverage) <= count_unverified(library_coverage)


def lint_clang_object(target, directory):
    require_tools("clang-19")
    build_sample(f"""clang-19 --target={target} -g -O1 -w -fasynchronous-unwind-tables -ffunction-sections -DLOSE_LINE \
             -c "$INPUTS/relocations.c" -o a.o""", directory)
    return lint(directory / "a.o")


@pytest.mark.parametrize("target", DECODED_TARGETS)
def test_a_call_in_an_object_has_its_callee(target, tmp_path):
    [finding] = [f for f in lint_clang_object(target, tmp_path).get_findings("call-no-line") if f["symbol"] == "lost"]
    assert "outside" in finding["message"] and int(finding["address"], 16) < 0x40


@pytest.mark.parametrize("target", OTHER_TARGETS)
def test_table_rules_run_on_any_architecture(target, tmp_path):
    report = lint_clang_object(target, tmp_path)
    assert get_errors_and_warnings(report) == []
    assert "call-no-line" in report.skipped and not report.skipped & {"cu-overlap", "line-gap", "fde-missing"}
    assert report.file["coverage"]["debug_info"] == report.file["coverage"]["unwind"] == {"covered": 3, "total": 3}


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5 -gz", "-gdwarf-5 -gsplit-dwarf"])
def test_comdat_groups(compiler, flags, tmp_path):
    require_tools(compiler)
    build_sample(f'{compiler} -g -O1 -fPIC -fdebug-types-section {flags} -c "$INPUTS/comdat.cc"', tmp_path)
    report = lint(tmp_path / "comdat.o")
    assert report.errors == [] and not report.skipped & {"lsda-invalid", "die-bad-reference"}
    assert report.file["coverage"]["debug_info"]["covered"] >= 3


def test_addresses_are_shown_as_section_and_offset(tmp_path):
    build_sample("""gcc -g -ffunction-sections -S "$INPUTS/victim.c"
            sed -i '/\\.cfi_/d' victim.s; gcc -c victim.s""", tmp_path)
    assert ".text.victim+0x0" in run_dwlint(tmp_path / "victim.o").stdout


@pytest.mark.parametrize("table, rule", [(".rela.debug_line", "line-gap"),
                                         (".rela.debug_aranges", "aranges-mismatch"),
                                         (".rela.eh_frame", "fde-missing"), (".rela.text", "call-no-line")])
def test_an_unknown_relocation_skips_the_rules_that_need_it(table, rule, tmp_path):
    require_tools("x86_64-linux-gnu-gcc")
    build_sample('x86_64-linux-gnu-gcc -g -c "$INPUTS/victim.c"', tmp_path)
    with ElfFile(tmp_path / "victim.o") as elf:
        elf.write_values(table, 8, "<I", 199)
    report = lint(tmp_path / "victim.o")
    assert report.status == 0 and get_errors_and_warnings(report) == []
    assert [skip for skip in report.file["skipped"] if skip["rule"] == rule and "199" in skip["reason"]]


@pytest.mark.parametrize("flags, table", [("-g", ".rela.debug_info"), ("", ".rela.eh_frame")])
def test_unknown_relocation_that_blocks_all_rules_is_exit_2(flags, table, tmp_path):
    require_tools("x86_64-linux-gnu-gcc")
    build_sample(f'x86_64-linux-gnu-gcc {flags} -c "$INPUTS/victim.c"', tmp_path)
    with ElfFile(tmp_path / "victim.o") as elf:
        elf.write_values(table, 8, "<I", 199)
    report = lint(tmp_path / "victim.o")
    assert report.status == 2 and "199" in report.file["error"]


@pytest.mark.parametrize("table", [".rela.debug_info", ".rela.debug_line", ".rela.eh_frame"])
def test_a_relocation_outside_its_section_does_not_pass(table, tmp_path):
    require_tools("x86_64-linux-gnu-gcc")
    build_sample('x86_64-linux-gnu-gcc -g -c "$INPUTS/victim.c"', tmp_path)
    with ElfFile(tmp_path / "victim.o") as elf:
        elf.write_values(table, 0, "<Q", 1 << 40)
    assert lint(tmp_path / "victim.o").status != 0


def test_more_sections_than_the_elf_header_can_count(tmp_path):
    filler = "".join(f'.section .filler{i},"a"\n.byte 0\n' for i in range(66000))
    (tmp_path / "filler.s").write_text(filler)
    build_sample("""gcc -g -ffunction-sections -S "$INPUTS/victim.c"
            sed '/\\.cfi_/d' filler.s victim.s > big.s; gcc -c big.s""", tmp_path)
    assert lint(tmp_path / "big.o").get_symbols("fde-missing") == ["victim"]


@pytest.mark.parametrize("source, exit_status", [("", 0), ("int table[] = {1};", 0), ("void f(void) {}", 1)])
def test_only_code_needs_debug_info(source, exit_status, tmp_path):
    build_sample(f"echo '{source}' | gcc -c -xc - -o a.o", tmp_path)
    report = lint(tmp_path / "a.o")
    assert report.status == exit_status and ("debug-info-missing" in report.rules) == bool(exit_status)


def test_firmware_with_code_at_address_zero(tmp_path):
    build_sample(
        """gcc -g -S "$INPUTS/victim.c"; sed -i '/\\.cfi_/d' victim.s; gcc -c victim.s; gcc -g -c "$INPUTS/main.c"
            gcc -nostdlib -static -Wl,-Ttext=0,-e,main victim.o main.o -o out""", tmp_path)
    [finding] = lint(tmp_path / "out").errors
    assert (finding["rule"], finding["symbol"], finding["address"]) == ("fde-missing", "victim", "0x0")


def test_members_are_named_and_non_elf_members_skipped(tmp_path):
    build_sample("""gcc -g -c "$INPUTS/main.c" -o a-rather-long-member-name.o; gcc -g -c "$INPUTS/victim.c"
            echo notes > NOTES; ar rc lib.a a-rather-long-member-name.o NOTES victim.o""", tmp_path)
    report = lint("lib.a", cwd=tmp_path)
    assert [file["path"] for file in report.json["files"]] == ["lib.a(a-rather-long-member-name.o)", "lib.a(victim.o)"]
    assert report.status == 0


@pytest.mark.parametrize("script, expected_error", [
    ("ar rcT lib.a main.o victim.o; rm victim.o", "No such file"),
    ("ar rc lib.a main.o victim.o; truncate -s -100 lib.a", "truncated"),
    ("printf 'BC\\300\\336' > victim.o; ar rcS lib.a main.o victim.o", "bitcode"),
    ('gcc -g -flto -c "$INPUTS/victim.c"; ar rc lib.a main.o victim.o', "LTO"),
], ids=["thin", "truncated", "bitcode", "lto"])
def test_a_member_that_cannot_be_checked_is_exit_2(script, expected_error, tmp_path):
    build_sample(f'gcc -g -c "$INPUTS/main.c" "$INPUTS/victim.c"; {script}', tmp_path)
    report = lint("lib.a", cwd=tmp_path)
    checked, rejected = report.json["files"]
    assert report.status == 2 and checked["error"] is None and expected_error in rejected["error"]


def test_a_fat_lto_object_is_checked(tmp_path):
    build_sample('gcc -g -O1 -flto -ffat-lto-objects -c "$INPUTS/victim.c"', tmp_path)
    report = lint(tmp_path / "victim.o")
    assert report.status == 0 and report.file["coverage"]["debug_info"] == {"covered": 1, "total": 1}
