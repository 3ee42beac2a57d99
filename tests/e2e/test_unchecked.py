"""An unchecked input never passes, and an I/O or resource error is never reported as a finding."""

import json
import os
import resource
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from debuginfod_server import make_client_environment
from elf_file import ElfFile
from harness import DWLINT, Report, lint, require_tools, run_dwlint
from samples import build_sample

SHF_EXECINSTR, SHT_DYNAMIC = 4, 6
OBJECT = 'gcc -g -c "$INPUTS/main.c"\n'
NO_CFI = """gcc -g -fPIC -S "$INPUTS/victim.c"; sed -i '/\\.cfi_/d' victim.s; gcc -c victim.s\n"""
PAYLOAD = NO_CFI + "gcc -shared -Wl,--build-id victim.o -o payload\n"


def get_input_errors(report):
    return {file["path"]: file["error"] for file in report.json["files"] if file["error"]}


def get_paths(report):
    return [file["path"] for file in report.json["files"]]


def lint_unprivileged(*args, cwd):
    # Root ignores file permissions unless it drops CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    require_tools(*prefix[:1])
    result = subprocess.run([*prefix, DWLINT, "--format=json", *args], cwd=cwd, capture_output=True, text=True)
    return Report(result.returncode, json.loads(result.stdout), result.stderr)


@pytest.mark.parametrize("script, arguments, path, expected_error", [
    ("ln -s nowhere d/x.so", "d", "d/x.so", "cannot resolve the symlink target"),
    ("ln -s x d/x", "d", "d/x", "cannot resolve the symlink target"),
    ("mkdir hidden; cp d/main.o hidden; ln -s ../hidden/main.o d/x; chmod 0 hidden", "d", "d/x", "Permission"),
    ("mkdir d/x; chmod 0 d/x", "d", "d/x", "Permission"),
    ("mkdir d/x; cp d/main.o d/x; chmod 444 d/x", "d", "d/x/main.o", "Permission"),
    (": > d/libx.so", "d", "d/libx.so", "empty"),
    (": > d/libx.so.1.2", "d", "d/libx.so.1.2", "empty"),
    (": > d/x.1; ln -s x.1 d/libx.so", "d", "d/libx.so", "empty"),
    (": > d/x; chmod +x d/x", "d", "d/x", "empty"),
    ("head -c 999 /dev/zero > d/x.ko", "d", "d/x.ko", "not an ELF file"),
    (": > x.o; ar rc d/x.a d/main.o x.o", "d", "d/x.a(x.o)", "empty"),
    ("echo text > x; ar rcT x.a x", "d x.a", "x.a", "no ELF member"),
    ("ar rcT thin d/main.o; ar rcS d/x.a thin", "d", "d/x.a(thin)", "thin archive"),
    ('gcc -flto -c "$INPUTS/main.c" -o d/x.o', "d d/x.o", "d/x.o", "LTO"),
    ('gcc -flto -c "$INPUTS/main.c" -o d/x.o; ar rcT x.a d/x.o', "d x.a", "x.a(d/x.o)", "LTO"),
    ('gcc -flto -c "$INPUTS/main.c" -o x.o; ar rc d/x.a x.o', "d d/x.a", "d/x.a(x.o)", "LTO"),
    ("echo text > y; ar rcT x.a y; rm y; ln -s x.a y", "d x.a", "x.a(y)", "thin archive"),
    ("mkdir x", "d/main.o x", "x", "nothing to check"),
    ('mkdir x; gcc -flto -c "$INPUTS/main.c" -o x/x.o', "d x", "x", "nothing to check"),
])
def test_invalid_input_is_rejected_beside_a_valid_one(script, arguments, path, expected_error, tmp_path):
    build_sample(f"{OBJECT} mkdir d; mv main.o d; {script}", tmp_path)
    report = lint_unprivileged(*arguments.split(), cwd=tmp_path)
    build_sample("chmod -R u+rwX .", tmp_path)
    assert report.status == 2
    assert list(get_input_errors(report)) == [path] and expected_error in get_input_errors(report)[path]
    assert "d/main.o" in get_paths(report)


def test_non_binary_files_are_counted(tmp_path):
    build_sample(OBJECT + """echo text > README; : > __init__.py; echo '#!/bin/sh' > tool; ar rc libpthread.a
                     echo 'GROUP(x)' > libc.so; echo 'SEARCH_DIR(x)' > libm.so
                     : > ld.so.conf; ar rc lib.a main.o README; ln -s README same""",
                 tmp_path)
    report = lint(tmp_path)
    assert report.status == 0 and report.json["summary"]["passed_over"] == 8
    assert "8 other files ignored" in run_dwlint(tmp_path).stdout


def test_an_archive_inside_an_archive_is_checked(tmp_path):
    build_sample(OBJECT + NO_CFI + "ar rc inner.a victim.o; ar rcS outer.a main.o inner.a", tmp_path)
    report = lint("outer.a", cwd=tmp_path)
    assert get_paths(report) == ["outer.a(main.o)", "outer.a(inner.a)(victim.o)"]
    assert report.status == 1 and report.get_symbols("fde-missing") == ["victim"]
    (tmp_path / "dwlint.ini").write_text("[exception]\nrule = *\nfile = outer.a\nreason = Not ours.\n")
    assert lint("outer.a", cwd=tmp_path).status == 0


def test_archive_nesting_limit(tmp_path):
    build_sample(OBJECT + "mv main.o 0; for i in 1 2 3 4 5 6 7 8 9; do ar rcS $i $((i - 1)); done", tmp_path)
    assert lint(tmp_path / "8").status == 0
    assert "limit" in lint(tmp_path / "9").file["error"]


@pytest.mark.parametrize("metric", ["lines", "calls"])
def test_unmeasurable_required_metric_fails_a_file_with_code(metric, tmp_path):
    build_sample("""echo 'int table[] = {1};' | gcc -g -c -xc - -o data.o; gcc -c "$INPUTS/main.c"
            ld -r data.o main.o -o both.o""", tmp_path)
    assert run_dwlint(f"--min-coverage={metric}=90", tmp_path / "data.o").returncode == 0
    result = run_dwlint(f"--min-coverage={metric}=90", "--fail-on=never", tmp_path / "both.o")
    assert result.returncode == 2 and "could not be measured" in result.stderr


@pytest.mark.parametrize("script, unreadable_path", [
    ("program out; split out x", "x"),
    ("program out; split out .debug/x", ".debug"),
    ("program out; cp out copy; dwz -m x out copy", "x"),
    ("program out -gsplit-dwarf", "out-victim.dwo"),
    ("program out -gdwarf-4 -gsplit-dwarf; dwp -e out; rm *.dwo", "out.dwp"),
], ids=["debug-file", "directory", "dwz", "dwo", "dwp"])
def test_unreadable_debug_file_is_an_io_error(script, unreadable_path, tmp_path):
    require_tools("dwz", "dwp")
    build_sample(f"{script}; chmod 0 {unreadable_path}; echo old > baseline", tmp_path)
    report = lint_unprivileged("--write-baseline=baseline", "out", cwd=tmp_path)
    (tmp_path / unreadable_path).chmod(0o700)
    assert report.status == 2 and report.findings == []
    assert unreadable_path in report.file["error"] and "Permission denied" in report.file["error"]
    assert (tmp_path / "baseline").read_text() == "old\n"
    assert lint_unprivileged("out", cwd=tmp_path).status == 0


def test_unreadable_core_module_is_an_io_error(tmp_path):
    require_tools("gdb")
    build_sample("""program out; gdb -nx -batch -ex 'break victim' -ex run -ex 'gcore core' ./out; chmod 0 out""",
                 tmp_path)
    report = lint_unprivileged("--select=core-*,debug-file-mismatch", "core", cwd=tmp_path)
    [(path, expected_error)] = get_input_errors(report).items()
    assert report.status == 2 and path.endswith("out") and "Permission denied" in expected_error


def test_unreadable_library_of_a_core_without_headers_is_reported(tmp_path):
    require_tools("gdb")
    build_sample("""echo 'int stop(void) { return 0; }' | gcc -g -shared -fPIC -xc - -o libstop.so
            echo 'int stop(void); int main(void) { return stop(); }' > main.c
            gcc -g main.c "$PWD/libstop.so" -o out; echo 1 > /proc/self/coredump_filter
            gdb -nx -batch -ex 'break main' -ex run -ex 'gcore core' ./out; chmod 0 libstop.so""", tmp_path)
    report = lint_unprivileged("--select=core-*,debug-file-mismatch", "core", cwd=tmp_path)
    [(path, expected_error)] = get_input_errors(report).items()
    assert report.status == 2 and path.endswith("libstop.so") and "Permission denied" in expected_error


def test_documentation_named_like_a_library_is_skipped(tmp_path):
    build_sample(OBJECT + """mkdir -p man8 share/doc/x
                     for name in man8/ld.so.8 man8/libnss_x.so.2.8 README.if-you-look-for-libcblas.so.3 \\
                                 share/doc/x/about-libx.so libx.so.1.sha256; do echo text > $name; done""", tmp_path)
    report = lint(tmp_path)
    assert report.status == 0 and report.json["summary"]["passed_over"] == 5
    (tmp_path / "share/libx.so.3").write_text("<html>Not found</html>")
    assert list(get_input_errors(lint(tmp_path))) == [f"{tmp_path}/share/libx.so.3"]


def test_unreadable_candidate_is_ignored_if_another_matches(tmp_path):
    build_sample("program out; split out .debug/x; cp .debug/x x; chmod 0 x", tmp_path)
    assert lint_unprivileged("out", cwd=tmp_path).status == 0


@contextmanager
def run_mock_server(cache, body):
    """Yield the client's environment and a dict whose "response" is an HTTP status, "hang" or "drop"."""
    state, shutdown_event = {"request_count": 0}, threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state["request_count"] += 1
            if state["response"] == "hang":
                shutdown_event.wait(60)
            elif state["response"] != "drop":
                self.send_response(state["response"])
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            environment = make_client_environment(server.server_port, cache)
            yield {**environment, "DEBUGINFOD_TIMEOUT": "1", "DEBUGINFOD_RETRY_LIMIT": "0"}, state
        finally:
            shutdown_event.set()
            server.shutdown()


@pytest.mark.parametrize("response, exit_status, expected_error", [
    (500, 2, "500"), (403, 2, "403"), ("hang", 2, "slow"), ("drop", 2, "Empty reply"), (404, 1, "no server has it"),
])
def test_only_http_404_is_a_finding_and_a_retry_succeeds(response, exit_status, expected_error, tmp_path):
    build_sample("program out; split out d; mv d served", tmp_path)
    with run_mock_server(tmp_path / "cache", (tmp_path / "served").read_bytes()) as (environment, state):
        state["response"] = response
        report = lint("--debuginfod", tmp_path / "out", env=environment)
        state["response"] = 200
        retry = lint("--debuginfod", tmp_path / "out", env=environment)
    assert report.status == exit_status and expected_error in (report.file["error"] or report.errors[0]["message"])
    assert retry.status == 0


@pytest.mark.parametrize("has_second_server", [False, True])
def test_stalled_server_is_queried_once(tmp_path, has_second_server):
    build_sample("""program cached; split cached d; mv d served; echo 'int main(void) {}' >empty.c
                 for i in 1 2 3; do gcc empty.c -s -Wl,--build-id=uuid -o out$i; done""", tmp_path)
    with (run_mock_server(tmp_path / "cache", (tmp_path / "served").read_bytes()) as (environment, state),
          run_mock_server(tmp_path / "cache", b"") as (second_environment, second_state)):
        del environment["DEBUGINFOD_RETRY_LIMIT"]
        state["response"], second_state["response"] = 200, 404
        assert lint("--debuginfod", "cached", env=environment, cwd=tmp_path).status == 0
        state.update(response="hang", request_count=0)
        if has_second_server:
            environment["DEBUGINFOD_URLS"] += " " + second_environment["DEBUGINFOD_URLS"]
        report = lint("--debuginfod", "-j1", "out1", "out2", "out3", "cached", env=environment, cwd=tmp_path)
    assert (state["request_count"], second_state["request_count"]) == (1, 3 if has_second_server else 0)
    assert report.status == 2 and report.stderr.count("is not queried again") == 2
    assert [bool(file["error"]) for file in report.json["files"]] == [True, True, True, False]


def test_dropped_connection_is_retried(tmp_path):
    build_sample("program out -s", tmp_path)
    with run_mock_server(tmp_path / "cache", b"") as (environment, state):
        del environment["DEBUGINFOD_RETRY_LIMIT"]
        state["response"] = "drop"
        assert lint("--debuginfod", tmp_path / "out", env=environment).status == 2
    assert state["request_count"] == 3


def test_descriptor_exhaustion_is_not_a_finding(tmp_path):
    build_sample("program out; split out d; mv d served", tmp_path)
    exit_statuses = set()
    for descriptor_limit in range(4, 20):
        with run_mock_server(tmp_path / f"cache{descriptor_limit}", (tmp_path / "served").read_bytes()) as (environment,
                                                                                                            state):
            state["response"] = 200
            limits = (descriptor_limit, descriptor_limit)
            result = run_dwlint("--debuginfod", tmp_path / "out", env=environment,
                                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits))
            exit_statuses.add(result.returncode)
    assert exit_statuses == {0, 2}


def test_all_debug_files_of_one_name_are_tried(tmp_path):
    build_sample("""program unstripped -Wl,--build-id=none; objcopy --only-keep-debug unstripped d; mkdir -p t/bin
            for i in $(seq 20); do
              mkdir t/$i; { cat d; echo $i; } > t/$i/x.debug
              objcopy --strip-all --add-gnu-debuglink=t/$i/x.debug unstripped t/bin/$i
            done""", tmp_path)
    report = lint(tmp_path / "t")
    assert report.status == 0 and len(get_paths(report)) == 20


def test_the_summary_names_a_debug_file_from_outside_the_inputs(tmp_path):
    build_sample("program out; split out x.debug", tmp_path)
    assert "outside the inputs: ./x.debug" in run_dwlint("out", cwd=tmp_path).stdout
    assert "outside" not in run_dwlint(".", cwd=tmp_path).stdout
    build_sample("for i in $(seq 11); do cp out out$i; done", tmp_path)
    assert "11 files with debug info from outside" in run_dwlint(*(f"out{i + 1}" for i in range(11)),
                                                                 cwd=tmp_path).stdout


def test_appended_images_match_the_baseline_at_any_offset(tmp_path):
    build_sample(PAYLOAD + "program app; cp app bare; truncate -s 65536 app; cat payload bare >> app; echo . >> app",
                 tmp_path)
    report = lint("app", cwd=tmp_path)
    second_offset = 0x10000 + (tmp_path / "payload").stat().st_size
    assert get_paths(report) == ["app", "app(@0x10000)", f"app(@{second_offset:#x})"]
    assert report.status == 1 and report.get_symbols("fde-missing") == ["victim"]
    assert run_dwlint("--write-baseline=baseline", "app", cwd=tmp_path).returncode == 0
    build_sample("cp bare app; truncate -s 70001 app; cat payload >> app", tmp_path)
    assert [run_dwlint(*options, "app", cwd=tmp_path).returncode for options in ([], ["--baseline=baseline"])] == [1, 0]


@pytest.mark.parametrize("script, exit_status", [
    ("head -c 3000 payload >> app", 2),
    (r"printf '\177ELF\2\1\1%0100d' 0 >> app", 0),
    ("objcopy --add-section .blob=payload app", 0),
], ids=["truncated", "magic-alone", "in-a-section"])
def test_appended_image_detection(script, exit_status, tmp_path):
    build_sample(f"{PAYLOAD} program app; {script}", tmp_path)
    assert lint(tmp_path / "app").status == exit_status


@pytest.mark.parametrize("arguments", [".", "--debug-file=inner.debug app"])
def test_an_appended_image_gets_its_debug_file(arguments, tmp_path):
    build_sample("program app; program inner -O1; split inner inner.debug; cat inner >> app; rm inner", tmp_path)
    report = lint(*arguments.split(), cwd=tmp_path)
    assert report.status == 0 and [bool(file["debug_file"]) for file in report.json["files"]] == [False, True]


def test_a_debug_file_whose_code_has_no_size_is_paired(tmp_path):
    build_sample("program app; objcopy --only-keep-debug app d; strip app", tmp_path)
    with ElfFile(tmp_path / "d") as elf:
        for section in elf.sections:
            if section.flags & SHF_EXECINSTR:
                section.size = 0
        elf.get_section(".dynamic").type = SHT_DYNAMIC
    report = lint(".", cwd=tmp_path)
    assert get_paths(report) == ["./app"] and report.file["debug_file"] == "./d"
