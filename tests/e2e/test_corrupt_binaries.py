"""A short, seeded run on corrupted binaries. The long runs are in tests/fuzz."""

import pytest
from harness import DWLINT, ROOT, lint, require_tools, run_shell


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    require_tools("g++", "clang-19", "ld.lld-19", "llvm-dwp-22", "llvm-objcopy-22", "dwz")
    directory = tmp_path_factory.mktemp("seeds")
    run_shell(f"'{ROOT}/tests/fuzz/seeds' .", directory)
    return directory


def test_corrupted_copies_produce_a_report(seeds, tmp_path):
    for name in ("split-4", "split-5"):
        (tmp_path / name).write_bytes((seeds / name).read_bytes())
        (tmp_path / f"{name}.dwp").symlink_to(name)
    report = lint(*(tmp_path / seed.name if "split" in seed.name else seed for seed in sorted(seeds.iterdir())))
    assert report.status == 0, report.errors

    # The timeout only guards against a hang.
    summary = run_shell(f"'{ROOT}/tests/fuzz/damage' --count=400 --seconds=60 '{DWLINT}' '{seeds}'/*", tmp_path)
    assert " 0 failed" in summary and all(f"exit {code}" in summary for code in (0, 1, 2))
