"""Objects with LLVM's CREL relocations."""

import pytest
from elf_file import ElfFile
from harness import lint, require_tools
from samples import build_sample

CREL = "-Wa,--crel,--allow-experimental-crel"


def build_object(directory, target, flags):
    require_tools("clang-19")
    directory.mkdir()
    build_sample(f"""clang-19 --target={target} -g -O2 -fPIC -funwind-tables -fdebug-compilation-dir=. {flags} \
             -c "$INPUTS/relocations.c" -o a.o""", directory)
    return directory


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "aarch64_be-linux-gnu", "riscv32-none-elf", "i686-linux-gnu"])
def test_report_matches_the_non_crel_variant(target, tmp_path):
    compact, plain = build_object(tmp_path / "compact", target, CREL), build_object(tmp_path / "plain", target, "")
    assert ElfFile(compact / "a.o").get_section(".crel.debug_info").size > 0
    report = lint("a.o", cwd=compact)
    assert report.json == lint("a.o", cwd=plain).json and report.file["coverage"]["debug_info"]["covered"] > 0


def test_truncated_relocation_table_fails(tmp_path):
    path = build_object(tmp_path / "compact", "x86_64-linux-gnu", CREL) / "a.o"
    with ElfFile(path) as elf:
        elf.get_section(".crel.eh_frame").size -= 1
    report = lint(path)
    assert report.status == 2 and ".crel.eh_frame" in report.file["error"]
