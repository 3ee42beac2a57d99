"""A coverage regression fails with --baseline and with --compare. A source edit does not."""

import json

import pytest
from harness import lint, require_tools, run_dwlint, run_shell

FLAGS = "-O2 -g -fPIC -fno-omit-frame-pointer"
RULE = "coverage-dropped"


def generate_source(name, function_count=5):
    return "int use(int);\n" + "".join(
        f"int {name}{i}(int a, int b) {{ int s = 0; for (int k = 0; k < a; k++) s += "
        f"use(k * b + {ord(name[0]) * 100 + i}); return s; }}\n"
        for i in range(function_count)
    )


def build_library(directory, sources, flags=None, cc="gcc", common_flags=""):
    """Link `sources`, a {path: text} dict, in order. `flags` maps a path to its extra compiler flags."""
    require_tools(cc)
    script = ""
    for path, text in sources.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(text)
        source_flags = f"{FLAGS} {common_flags} {(flags or {}).get(path, '')}"
        script += f'(cd "$(dirname {path})" && {cc} {source_flags} -c "$(basename {path})")\n'
    objects = " ".join(path[:-1] + "o" for path in sources)
    run_shell(f"{script}{cc} {FLAGS} {common_flags} -shared -o lib.so {objects}", directory)
    return directory / "lib.so"


def get_regressions(old, new, *options):
    """Return the messages of RULE, and assert that --baseline and --compare give the same ones."""
    baseline = old.parent / "baseline.json"
    assert run_dwlint("--write-baseline", baseline, old).returncode == 0
    reports = [lint(f"--select={RULE}", mode_option, *options, new)
               for mode_option in (f"--baseline={baseline}", f"--compare={old}")]
    baseline_messages, compare_messages = ([finding["message"] for finding in report.get_findings(RULE)]
                                           for report in reports)
    assert baseline_messages == compare_messages
    assert {report.status for report in reports} == {1 if baseline_messages else 0}
    return baseline_messages


SOURCES = {f"{name}.c": generate_source(name) for name in "abc"}


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("old"), SOURCES)


@pytest.mark.parametrize("cc, common_flags", [("gcc", ""), ("clang-19", ""), ("gcc", "-flto")])
def test_source_with_a_changed_flag_is_reported(tmp_path, cc, common_flags):
    before = build_library(tmp_path / "old", SOURCES, cc=cc, common_flags=common_flags)
    losses = {"-g0": "debug info", "-fomit-frame-pointer": "frame pointers", "-g1": "variables"}
    if common_flags:  # Under LTO the link flags enable debug info and unwind tables for every source.
        assert get_regressions(before,
                               build_library(tmp_path / "link", SOURCES, {"b.c": "-g0"}, cc, common_flags)) == []
        del losses["-g0"], losses["-g1"]
    else:
        losses["-fno-asynchronous-unwind-tables"] = "run-time unwind tables"
    if cc != "gcc":  # At -g1 clang describes only functions with inlined calls.
        losses["-g1"] = "debug info"
    for flag, loss in losses.items():
        after = build_library(tmp_path / flag, SOURCES, {"b.c": flag}, cc, common_flags)
        assert [m.split(";")[0] for m in get_regressions(before, after)] == [f"b.c has lost its {loss}"]


def test_regression_in_one_of_200_functions_is_detected(tmp_path):
    sources = {"big.c": "".join(f"int f{i}(void) {{ return {i}; }}\n" for i in range(200)),
               "one.c": generate_source("one", 1)}
    before, after = build_library(tmp_path / "old", sources), build_library(tmp_path / "new", sources, {"one.c": "-g0"})
    (message,) = get_regressions(before, after)
    assert message.startswith("one.c has lost its debug info; was it built without -g")
    assert get_regressions(before, after, "--max-drop=debug_info=1") == []
    assert len(get_regressions(before, after, "--max-drop=debug_info=0.1")) == 1


def test_line_tables_only_is_a_regression_despite_one_remaining_die(tmp_path):
    text = generate_source("a", 2) + "int outer(int n) { return a0(n, 3) + use(n); }"
    before, after = (
        build_library(tmp_path / level, {"a.c": text, "b.c": generate_source("b")}, {"a.c": level}, "clang-19",
                      "-fvisibility=protected")
        for level in ("-g", "-gline-tables-only")
    )
    assert [message.split(";")[0] for message in get_regressions(before, after)] == ["a.c has lost its variables"]


EDITS = {
    "reordered": (dict(reversed(SOURCES.items())), {}),
    "removed": ({"a.c": generate_source("a")}, {}),
    "renamed": ({"a.c": generate_source("a"), "x.c": generate_source("b"), "c.c": generate_source("other")}, {}),
    "emptied": ({**SOURCES, "b.c": "int b0(void) { return 0; }"}, {}),
    "merged": ({"a.c": generate_source("a") + generate_source("b") + generate_source("c")}, {}),
    "replaced by a source without debug info or frame pointers": (
        {"a.c": generate_source("a"), "b.c": generate_source("b"), "new.c": generate_source("n", 9)},
        {"new.c": "-g0 -fomit-frame-pointer"},
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_source_edit_is_not_a_regression(tmp_path, old, edit):
    assert get_regressions(old, build_library(tmp_path, *EDITS[edit])) == []


@pytest.mark.parametrize("cc", ["gcc", "clang-19"])
def test_added_unused_variables_are_not_a_regression(tmp_path, cc):
    texts = {"old": generate_source("a"),
             "new": generate_source("a").replace("int s = 0;", "int s = 0, only, for_, asserts;")}
    before, after = (build_library(tmp_path / name, {"a.c": text}, cc=cc) for name, text in texts.items())
    assert get_regressions(before, after) == []


def test_new_function_with_few_locations_is_not_a_regression(tmp_path, old):
    unused = ", ".join(f"u{i}" for i in range(100))
    large = f"int large(void) {{ int {unused}; return {' + '.join(f'use({i})' for i in range(30))}; }}"
    assert get_regressions(old, build_library(tmp_path, {**SOURCES, "a.c": generate_source("a") + large})) == []


def test_the_same_code_may_not_lose_a_tenth_of_its_locations(tmp_path):
    sources = {"a.c": generate_source("a", 10).replace("int s = 0;", "int s = 0, folded = 7;", 4),
               "b.c": generate_source("b", 30)}
    before = build_library(tmp_path / "old", sources)
    after = build_library(tmp_path / "new", sources, {"a.c": "-fno-var-tracking-assignments"})
    assert [message.split(";")[0] for message in get_regressions(before, after)] == ["a.c has lost its variables"]


def test_removing_an_alloca_frame_pointer_is_not_a_regression(tmp_path):
    text = "void use(char *); int f(int n) { char a[%s]; use(a); return a[0]; }"
    before, after = (build_library(tmp_path / n, {"a.c": text % n}, common_flags="-fomit-frame-pointer") for n in "n8")
    assert get_regressions(before, after) == []


def test_sources_with_the_same_basename_are_distinguished(tmp_path):
    sources = {"x/util.c": generate_source("x"), "y/util.c": generate_source("y")}
    before = build_library(tmp_path / "old", sources, {"x/util.c": "-fomit-frame-pointer"})
    after = build_library(tmp_path / "new", sources, {"y/util.c": "-fomit-frame-pointer"})
    assert len(get_regressions(before, after)) == 1
    assert get_regressions(before, build_library(tmp_path / "less", {"x/util.c": generate_source("x")},
                                                 common_flags="-fomit-frame-pointer")) == []


def test_files_with_the_same_basename_are_distinguished(tmp_path):
    for tree, directory_without_fp in ("old", "x"), ("same", "x"), ("swapped", "y"):
        for directory in "xy":
            flag = "-fomit-frame-pointer" if directory == directory_without_fp else ""
            built = build_library(tmp_path / "objects", {"a.c": generate_source("a")}, common_flags=flag)
            (tmp_path / tree / directory).mkdir(parents=True)
            built.rename(tmp_path / tree / directory / "lib.so")
    assert get_regressions(tmp_path / "old", tmp_path / "same") == []
    assert len(get_regressions(tmp_path / "old", tmp_path / "swapped")) == 1


def make_directory(directory, files):
    directory.mkdir()
    for name, file in files.items():
        (directory / name).write_bytes(file.read_bytes())
    return directory


@pytest.mark.parametrize("old_name, new_name, is_matched", [
    ("app-v1.9-amd64", "app-v1.10.1-amd64", True),
    ("m.cpython-311-x86_64-linux-gnu.so", "m.cpython-312-x86_64-linux-gnu.so", True),
    ("app-1.2", "app-1.3-rc1", True),
    ("app-v1.2", "app-v1.3-SNAPSHOT", True),
    ("app-1.2.0", "app-1.2.0-5-gabc1234-dirty", True),
    ("app-1.2.0", "app-gui-1.2.0-5", False),
    ("app-1.2", "app-prefork-1.3", False),
    ("test1", "test2", False),
    ("app-1.2", "other-1.3", False),
])
def test_file_is_matched_across_versions_in_its_name(tmp_path, old, old_name, new_name, is_matched):
    # Most functions are renamed, so that only the file name can match.
    sources = {**SOURCES, "a.c": generate_source("x"), "c.c": generate_source("y")}
    regressed = build_library(tmp_path / "worse", sources, {"b.c": "-g0"})
    before = make_directory(tmp_path / "old", {old_name: old, "app-0.1-amd64": regressed})
    after = make_directory(tmp_path / "new", {new_name: regressed, "app-0.1-amd64": regressed})
    assert len(get_regressions(before, after)) == is_matched
    report = lint("--compare", make_directory(tmp_path / "known", {old_name: regressed, "app-0.1-amd64": regressed}),
                  after)
    assert (report.findings, report.json["notices"]) == ([], [])


def test_an_older_build_may_have_several_paths(tmp_path, old):
    for name, file in ("old", old), ("new", build_library(tmp_path / "worse", SOURCES, {"b.c": "-g0"})):
        run_shell(f"objcopy --only-keep-debug {file} lib.debug; strip {file} -o lib.so;"
                  f"tar -cf {name}.tar lib.so; tar -cf {name}-debug.tar lib.debug; rm lib.*", tmp_path)
    report = lint("--compare=old-debug.tar", "--compare=old.tar", "new.tar", "new-debug.tar", cwd=tmp_path)
    assert report.status == 1 and [finding["unit"] for finding in report.get_findings(RULE)] == ["b.c"]


def test_stripped_files_are_compared_by_function_count(tmp_path, old):
    before = build_library(tmp_path / "old", SOURCES, common_flags="-s")
    after = build_library(tmp_path / "new", SOURCES, {"b.c": "-fomit-frame-pointer"}, common_flags="-s")
    assert get_regressions(before,
                           after)[0].startswith("5 of the functions whose source is unknown lost their frame pointers")
    assert get_regressions(before,
                           build_library(tmp_path / "less", {"a.c": generate_source("a")}, common_flags="-s")) == []
    assert len(get_regressions(old, before)) == len(SOURCES)


def test_metric_of_unchanged_code_has_a_five_point_tolerance(tmp_path):
    sources = {"a.c": "int f(int a) { int b = a * a; return b + 1; }"}
    before, after = build_library(tmp_path / "old", sources), build_library(tmp_path / "new", sources,
                                                                            common_flags="-g1")
    assert {message.split()[0] for message in get_regressions(before, after)} == {"variables", "parameters"}
    (tmp_path / "lax.ini").write_text("[dwlint]\nmax-drop = variables=100\nmax-drop = parameters=100\n")
    assert get_regressions(before, after, "--config", tmp_path / "lax.ini") == []


def test_comparison_shows_metrics_and_functions_of_a_renamed_file(tmp_path, old):
    new = build_library(tmp_path, SOURCES, {"b.c": "-g1"}).rename(tmp_path / "another-name")
    report = lint("--compare", old, new)
    comparison = report.json["comparison"]
    assert comparison == report.file["comparison"]
    assert {name: metric["before"] for name, metric in comparison["coverage"].items()} == lint(old).file["coverage"]
    assert {name: metric["after"] for name, metric in comparison["coverage"].items()} == lint(new).file["coverage"]
    assert {loss["function"] for loss in comparison["losses"]["variables"]} == {f"b{i}" for i in range(5)}
    text = run_dwlint("--compare", old, new).stdout
    assert "lost most variables" in text and len(text.splitlines()) <= 40


def test_baseline_file_missing_from_the_inputs_is_reported(tmp_path, old):
    (tmp_path / "libgone.so").write_bytes(old.read_bytes())
    run_dwlint("--write-baseline", tmp_path / "b.json", old, tmp_path / "libgone.so")
    result = run_dwlint("--baseline", tmp_path / "b.json", old)
    assert result.returncode == 0 and "libgone.so is not among the inputs of this run" in result.stderr


def test_missing_comparison_target_is_exit_2(tmp_path, old):
    other = build_library(tmp_path / "objects", {"x.c": generate_source("x")})
    for options in ["--compare", make_directory(tmp_path / "other", {"libother.so": other})], [
            "--compare", tmp_path / "missing"], [f"--select={RULE}"]:
        assert run_dwlint(*options, old).returncode == 2


@pytest.mark.parametrize(
    "valid_text, invalid_text",
    [('"files"', '"Files"'), ('"has": ["debug', '"has": ["Debug'), ('"lines": [', '"lines": [1, '), ('"lines"', '"x"'),
     ('"located": [', '"located": [1, '), ('"size": ', '"size": -')],
)
def test_invalid_metric_snapshot_is_rejected(tmp_path, old, valid_text, invalid_text):
    path = tmp_path / "b.json"
    run_dwlint("--write-baseline", path, old)
    assert json.loads(path.read_text())["version"] == 3
    path.write_text(path.read_text().replace(valid_text, invalid_text))
    result = run_dwlint("--baseline", path, old)
    assert result.returncode == 2 and "baseline" in result.stderr
