"""An edit excuses only the functions that it touched: a changed flag still fails next to one."""

import json

import pytest
from harness import lint, require_tools, run_dwlint, run_shell

# Each program, and a one-line edit of it as (old text, new text).
PROGRAMS = {
    "single function": ("""
        int main(int argc, char **argv) {
            int total = 0;
            for (int i = 1; i < argc; i++) { int value = parse(argv[i]); total += value * consume(i); }
            return consume(total) + 1;
        }""", "return consume(total)", "consume(99); return consume(total)"),
    "checksum": ("""
        static int mix(int hash, int byte) { int rotated = hash << 5 | hash >> 27; return consume(rotated ^ byte); }
        static int finish(int hash) { int folded = consume(hash >> 16); return consume(folded ^ hash) + 3; }
        int checksum(const char *text, int seed) {
            int hash = seed;
            while (*text) hash = mix(hash, *text++);
            return finish(hash);
        }""", "int hash = seed;", "int hash = consume(seed);"),
    "list": ("""
        struct node { struct node *next; int value; };
        static int visit(struct node *node, int bias) { int sum = consume(node->value); return consume(sum + bias); }
        int sum_list(struct node *node, int bias) {
            int sum = 0;
            for (; node; node = node->next) sum += visit(node, bias);
            return sum;
        }
        int find(struct node *node, int key) {
            for (int index = 0; node; node = node->next, index++) if (visit(node, index) == key) return index;
            return -1;
        }""", "return -1;", "return consume(-1) + 1;"),
    "sort": ("""
        static int is_less(int a, int b) { int left = consume(a), right = consume(b); return left < right; }
        static void swap(int *a, int *b) { int saved = *a; *a = consume(*b); *b = saved; }
        void sort(int *items, int count) {
            for (int i = 1; i < count; i++)
                for (int j = i; j > 0 && is_less(items[j], items[j - 1]); j--) swap(items + j, items + j - 1);
        }
        int get_median(int *items, int count) { int middle = count / 2; consume(middle); return items[middle]; }
        """, "consume(middle);", "consume(middle); consume(count);"),
    "wrapper": ("""
        static int evaluate(const char *text, int base) {
            int result = 0;
            for (int digit; (digit = parse(text++)) >= 0;) result = consume(result * base + digit);
            for (int shift = 0; shift < base; shift++) result ^= consume(result >> shift) + parse(text + shift);
            return result;
        }
        int run(const char *text, int base) { return evaluate(text, base); }
        """, "int result = 0;", "int result = consume(base);"),
    "recursion": ("""
        static int clamp(int value, int limit) { int bound = consume(limit); return value < bound ? value : bound; }
        static int scale(int value) { int factor = consume(value); return consume(factor * value); }
        int walk(int depth, int limit) {
            if (depth <= 0) return scale(limit);
            int left = walk(depth - 1, limit), right = walk(depth - 2, limit);
            return clamp(left + right, limit);
        }
        int report(int code, const char *text) { int length = parse(text); return consume(code + length) + code; }
        """, "if (depth <= 0)", "if (depth <= 0 || consume(depth))"),
}
DECLARATIONS = "int consume(int), parse(const char *);\n"
# In functions[].counts of a baseline.
CALLS_TOTAL_INDEX, VARIABLES_TOTAL_INDEX = 13, 19


def compile_program(directory, text, command):
    require_tools(command.split()[0])
    directory.mkdir()
    (directory / "a.c").write_text(DECLARATIONS + text)
    run_shell(f"{command} -O2 -g -c a.c", directory)
    return directory / "a.o"


def get_status(old, new):
    baseline = old.with_suffix(".json")
    assert run_dwlint("--write-baseline", baseline, old).returncode == 0
    reports = [lint("--select=coverage-dropped", option, new)
               for option in (f"--baseline={baseline}", f"--compare={old}")]
    assert reports[0].findings == reports[1].findings
    return reports[0].status


@pytest.mark.parametrize("name", PROGRAMS)
def test_edit_passes_alone_and_fails_with_a_lossy_flag(tmp_path, name):
    text, old_line, new_line = PROGRAMS[name]
    old = compile_program(tmp_path / "old", text, "gcc")
    expected = {"": 0, "-fstack-protector-strong": 0, "-fno-var-tracking": 1, "-fno-inline": int("static" in text)}
    edited = text.replace(old_line, new_line)
    assert {flag: get_status(old, compile_program(tmp_path / f"new{flag}", edited, f"gcc {flag}"))
            for flag in expected} == expected


@pytest.mark.parametrize("name, command, flag", [
    *((name, "gcc -gno-record-gcc-switches", "-fno-var-tracking") for name in ("list", "sort", "recursion")),
    *((name, "clang-19", "-fno-inline") for name in ("checksum", "sort", "wrapper", "recursion")),
])
def test_lossy_flag_is_detected_without_recorded_flags(tmp_path, name, command, flag):
    text, old_line, new_line = PROGRAMS[name]
    old = compile_program(tmp_path / "old", text, command)
    edited = text.replace(old_line, new_line)
    assert get_status(old, compile_program(tmp_path / "edited", edited, command)) == 0
    assert get_status(old, compile_program(tmp_path / "lossy", edited, f"{command} {flag}")) == 1


@pytest.mark.parametrize("name, old_line, new_line", [
    ("single function", "int total = 0;", "int total = 0, unused, also_unused; consume(0);"),
    ("checksum", "static int mix", "__attribute__((noinline)) static int mix"),
    ("list", "sum += visit(node, bias)", "sum += bias"),
    ("sort", "is_less(items[j], items[j - 1])", "items[j] < items[j - 1]"),
    ("recursion", "int report(", "int renamed_report("),
])
def test_edit_that_lowers_a_metric_of_its_own_function_passes(tmp_path, name, old_line, new_line):
    text = PROGRAMS[name][0]
    old = compile_program(tmp_path / "old", text, "gcc")
    assert get_status(old, compile_program(tmp_path / "new", text.replace(old_line, new_line), "gcc")) == 0


@pytest.mark.parametrize("flag, expected_status", [("", 0), ("-fno-inline", 1)])
def test_recorded_flag_fails_although_the_functions_are_renamed(tmp_path, flag, expected_status):
    text = PROGRAMS["list"][0]
    renamed = text.replace("sum_list", "add_list").replace("find", "search")
    old = compile_program(tmp_path / "old", text, "gcc")
    assert get_status(old, compile_program(tmp_path / "new", renamed, f"gcc {flag}")) == expected_status


@pytest.mark.parametrize("flag, expected_status", [("", 0), ("-fno-inline", 1)])
def test_loss_of_all_inlining_in_two_functions(tmp_path, flag, expected_status):
    text = """
        static int accumulate(int n) { int sum = 0; while (n--) sum += consume(n) % (n + 3); return sum; }
        int first(int a) { return accumulate(a) + accumulate(a + 2); }
        int second(int a) { return consume(a) + 1; }
        int third(int a) { return second(a) + 1; }"""
    old = compile_program(tmp_path / "old", text, "clang-22")
    new = compile_program(tmp_path / "new", text.replace("a + 2", "a * 3 + 2"), f"clang-22 {flag}")
    assert get_status(old, new) == expected_status


def compile_pair(directory, old_text, new_text, command, flag):
    return (compile_program(directory / "old", old_text, command),
            compile_program(directory / "new", new_text, f"{command} {flag}"))


@pytest.mark.parametrize("flag, expected_status", [("", 0), ("-fno-inline", 1), ("-fno-inline-functions", 1)])
@pytest.mark.parametrize("old_text, new_text", [("return -1;", "return -2;"), ("int find(", "int search(")])
def test_collapse_of_a_file_fails_without_recorded_flags(tmp_path, old_text, new_text, flag, expected_status):
    """Only one function has an inlined call, and less than half of the code is inlined."""
    text = PROGRAMS["list"][0].replace("sum += visit(node, bias)", "sum += consume(bias)")
    builds = compile_pair(tmp_path, text, text.replace(old_text, new_text), "clang-22", flag)
    assert get_status(*builds) == expected_status


@pytest.mark.parametrize("flag, expected_status", [("", 0), ("-fno-var-tracking", 1)])
def test_halved_variables_fail_although_every_function_is_edited(tmp_path, flag, expected_status):
    text = "".join(f"""
        int function{index}(int a) {{
            int first = consume(a), second = consume(first), third = consume(second + first);
            return consume(third) + first + second + third;
        }}""" for index in range(2))
    edited = text.replace("consume(a)", "consume(consume(a))")
    builds = compile_pair(tmp_path, text, edited, "gcc -gno-record-gcc-switches", flag)
    assert get_status(*builds) == expected_status


@pytest.mark.parametrize("flag, expected_status", [("", 0), ("-fno-inline", 1)])
def test_equal_flags_excuse_an_edit_that_undoes_the_only_inlining(tmp_path, flag, expected_status):
    text = PROGRAMS["wrapper"][0]
    edited = text.replace("static int evaluate", "__attribute__((noinline)) static int evaluate")
    assert get_status(*compile_pair(tmp_path, text, edited, "gcc", flag)) == expected_status


@pytest.mark.parametrize("index, expected_status", [(CALLS_TOTAL_INDEX, 0), (VARIABLES_TOTAL_INDEX, 0), (None, 1)])
def test_function_of_equal_size_is_edited_if_its_calls_or_scopes_differ(tmp_path, index, expected_status):
    """The baseline is modified to record a higher coverage of variables at the same code size."""
    text = """int compute(int a) {
        int unused, also_unused, sum = 0;
        while (a--) sum += consume(a) * consume(sum);
        return sum;
    }"""
    build = compile_program(tmp_path / "build", text, "gcc")
    path = tmp_path / "baseline.json"
    assert run_dwlint("--write-baseline", path, build).returncode == 0
    baseline = json.loads(path.read_text())
    (file,) = baseline["files"]
    counts = file["functions"][0]["counts"]
    gain = counts[VARIABLES_TOTAL_INDEX] // 3
    for pair in file["coverage"]["variables"], file["sources"][0]["located"]:
        pair[0] += gain
    counts[VARIABLES_TOTAL_INDEX - 1] += gain
    if index:
        counts[index] += 1
    path.write_text(json.dumps(baseline))
    assert lint("--select=coverage-dropped", f"--baseline={path}", build).status == expected_status
