"""--at: the entries of each table for one address."""

import pytest
from harness import get_symbol_range, lint, run_dwlint, run_shell
from libraries import build_library

TABLES = ["symbols", "aranges", "units", "dies", "variables", "lines", "unwind", "libdw"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("at") / "lib.so", ["_ZN2io4readEi", "add"])


def test_valid_function_is_in_every_table(path):
    report = lint("--at=valid", path)
    (lookup,) = report.json["at"]
    assert lookup["address"] == hex(get_symbol_range(path, "valid").start)
    assert all(lookup[table] for table in TABLES if table != "variables")
    assert (report.status, lookup["findings"], report.findings) == (0, [], [])


@pytest.mark.parametrize(
    "query, offset",
    [("_ZN2io4readEi", 0), ("io::read", 0), ("io::read(int)+1", 1), ("{:#x}", 0), ("{:016x}", 0), ("{:#X}", 0)],
)
def test_query_syntax(path, query, offset):
    start = get_symbol_range(path, "_ZN2io4readEi").start
    report = lint("--at", query.format(start), path)
    (lookup,) = report.json["at"]
    assert (lookup["address"], lookup["unwind"], lookup["findings"]) == (hex(start + offset), [], ["fde-missing"])
    assert report.status == 1 and report.get_symbols("fde-missing") == ["_ZN2io4readEi"]


def test_symbol_name_takes_precedence_over_hex_number(path):
    lines = run_dwlint("--at=add", "lib.so", cwd=path.parent).stdout.splitlines()
    assert lines[0] == f"lib.so:{get_symbol_range(path, 'add').start:#x}: 1 finding covers this address"
    assert list(dict.fromkeys(line.split()[0] for line in lines[1:lines.index("")]))[:len(TABLES)] == TABLES
    assert "  unwind    (nothing)" in lines and sum("[fde-missing]" in line for line in lines) == 1


def test_object_file_is_queried_by_offset(path, tmp_path):
    run_shell(f"gcc -g -c '{path.parent}/code.s'", tmp_path)
    start = hex(get_symbol_range(tmp_path / "code.o", "add").start)
    for query in ("add", start, f".text+{start}"):
        (lookup,) = lint("--at", query, tmp_path / "code.o").json["at"]
        assert (lookup["address_section"], lookup["address"], lookup["findings"]) == (".text", start, ["fde-missing"])


def test_file_level_finding_covers_every_address(path, tmp_path):
    run_shell(f"strip -g '{path}' -o lib.so", tmp_path)
    (lookup,) = lint("--at=valid", tmp_path / "lib.so").json["at"]
    assert (lookup["lines"], lookup["findings"]) == ([], ["debug-info-missing"])


@pytest.mark.parametrize("query", ["nothing", "0x7f0000001000", "valid+0xffffffffffffffff", "0x10000000000000000"])
def test_unresolved_query_is_an_error(path, query):
    result = run_dwlint("--at", query, path)
    assert result.returncode == 2 and "neither a function nor an address" in result.stderr


@pytest.mark.parametrize("queries, status", [(["add", "valid"], 1), (["valid", "add"], 1), (["valid", "valid+1"], 0)])
def test_every_query_counts(path, queries, status):
    report = lint(*(f"--at={query}" for query in queries), path)
    assert (report.status, [lookup["query"] for lookup in report.json["at"]]) == (status, queries)


def test_every_query_must_match(path):
    result = run_dwlint("--at=absent", "--at=valid", path)
    assert result.returncode == 2 and "'absent' is neither" in result.stderr and "'valid'" not in result.stderr
