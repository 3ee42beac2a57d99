"""--dependencies finds the libraries that the dynamic loader finds."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import lint, require_tools, run_dwlint, run_shell

CC = "gcc -g -O1 -Wl,--build-id,--no-as-needed"
SELECT = "--select=fde-missing,debug-info-missing"


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """`program` needs libouter.so, which needs libinner.so. The copy in bad/ has no CFI."""
    directory = tmp_path_factory.mktemp("objects")
    run_shell(f"""
        echo 'int puts(const char *); int inner(void) {{ return puts("") + 1; }}' >inner.c
        echo 'int inner(void); int outer(void) {{ return inner() + 1; }}' >outer.c
        echo 'int outer(void); int main(void) {{ return outer() < 0; }}' >main.c
        mkdir good bad
        {CC} -fPIC -c outer.c main.c
        {CC} -shared -fPIC inner.c -Wl,-soname,libinner.so -o good/libinner.so
        gcc -O1 -shared -fPIC -fno-asynchronous-unwind-tables inner.c -Wl,-soname,libinner.so -o bad/libinner.so
    """, directory)
    return directory


@pytest.fixture
def link(objects, tmp_path):
    shutil.copytree(objects, tmp_path, dirs_exist_ok=True)

    def link_program(program_flags, outer_flags=""):
        run_shell(f"""
            mkdir -p lib bin
            {CC} -shared outer.o -Lgood -linner {outer_flags} -o lib/libouter.so
            {CC} main.o -Llib -louter -Wl,-rpath-link,good {program_flags} -o bin/program
        """, tmp_path)
        return tmp_path / "bin/program"
    return link_program


def get_libraries(report):
    return {os.path.realpath(file["path"]) for file in report.json["files"][1:] if not file["error"]}


def list_with_loader(program, environment):
    output = run_shell(f"{environment} LD_TRACE_LOADED_OBJECTS=1 '{program}'", program.parent)
    return {os.path.realpath(path) for path in re.findall(r"(/\S+) \(0x", output)}


RPATH = "-Wl,--disable-new-dtags,-rpath,"
RUNPATH = "-Wl,--enable-new-dtags,-rpath,"


@pytest.mark.parametrize("program_flags, outer_flags, library_path, expected_directory", [
    (RPATH + "'$ORIGIN/../lib:${ORIGIN}/../bad'", "", "", "bad"),
    (RPATH + "'$ORIGIN/../lib:$ORIGIN/../bad'", "", "good", "bad"),
    (RPATH + "'$ORIGIN/../lib:$ORIGIN/../bad'", RUNPATH + "'$ORIGIN/../good'", "", "good"),
    (RUNPATH + "'$ORIGIN/../lib'", RUNPATH + "'$ORIGIN/../good'", "bad", "bad"),
    (RUNPATH + "'$ORIGIN/../lib:$ORIGIN/../good'", "", "", None),
], ids=["inherited-rpath", "rpath-before-environment", "runpath-disables-rpath", "environment-before-runpath",
        "runpath-is-not-inherited"])
def test_search_order_equals_the_loaders(link, tmp_path, program_flags, outer_flags, library_path, expected_directory):
    program = link(program_flags, outer_flags)
    library_path = str(tmp_path / library_path) if library_path else ""
    report = lint("--dependencies", SELECT, program, env={**os.environ, "LD_LIBRARY_PATH": library_path})
    assert get_libraries(report) == list_with_loader(program, f"LD_LIBRARY_PATH='{library_path}'")
    assert report.status == {"good": 0, "bad": 1, None: 2}[expected_directory]
    if expected_directory:
        assert str(tmp_path / expected_directory / "libinner.so") in get_libraries(report)
    else:
        assert re.search("libinner.so: .*libouter.so needs this library", report.stderr)


def test_program_passes_without_the_option(link):
    report = lint(SELECT, link(RPATH + "'$ORIGIN/../lib:$ORIGIN/../bad'"))
    assert report.status == 0 and len(report.json["files"]) == 1


def test_origin_of_a_symlink_is_its_target(link, tmp_path):
    program = link(RPATH + "'$ORIGIN/../lib:$ORIGIN/../good'")
    (tmp_path / "alias").symlink_to(program)
    assert lint("--dependencies", SELECT, tmp_path / "alias").status == 0


def test_origin_of_a_library_is_its_symlink(link, tmp_path):
    link("", RUNPATH + "'$ORIGIN/../good'")
    run_shell("mkdir -p other/lib && ln -s ../../lib/libouter.so other/lib", tmp_path)
    assert lint("--dependencies", SELECT, "lib/libouter.so", cwd=tmp_path).status == 0
    assert lint("--dependencies", SELECT, "other/lib/libouter.so", cwd=tmp_path).status == 2


@pytest.mark.parametrize("suffix, status", [("-lib", 0), ("_lib", 2)])
def test_origin_ends_where_an_identifier_does(link, tmp_path, suffix, status):
    program = link(RPATH + f"'$ORIGIN/../lib:$ORIGIN{suffix}'")
    shutil.copytree(tmp_path / "good", tmp_path / f"bin{suffix}")
    report = lint("--dependencies", SELECT, program)
    assert report.status == status and get_libraries(report) == list_with_loader(program, "")


def test_library_is_checked_once_and_names_its_programs(link, tmp_path):
    program = link(RPATH + "'$ORIGIN/../lib:$ORIGIN/../bad'")
    shutil.copy(program, tmp_path / "bin/second")
    report = lint("--dependencies", SELECT, "bin", cwd=tmp_path)
    [inner] = [file for file in report.json["files"] if file["path"].endswith("libinner.so")]
    assert inner["loaded_by"] == ["bin/program", "bin/second"]
    assert {(finding["rule"], finding["severity"]) for finding in inner["findings"]} == {
        ("fde-missing", "error"), ("debug-info-missing", "note")}
    assert "  loaded by bin/program, bin/second\n" in run_dwlint("--dependencies", SELECT, "bin", cwd=tmp_path).stdout

    explicit = lint("--dependencies", SELECT, "bin", "bad/libinner.so", cwd=tmp_path)
    assert len(explicit.json["files"]) == len(report.json["files"])
    assert "debug-info-missing" in {finding["rule"] for finding in explicit.errors}


def test_directory_with_a_program_and_its_libraries(link, tmp_path):
    link(RPATH + "'$ORIGIN/../lib:$ORIGIN/../good'")
    for paths in ["lib", "bin"], ["lib", "good"]:
        assert lint("--dependencies", SELECT, *paths, cwd=tmp_path).status == 0
    assert lint("--dependencies", SELECT, "lib", cwd=tmp_path).status == 2


def test_library_of_another_architecture_is_skipped(link, tmp_path):
    require_tools("aarch64-linux-gnu-gcc")
    program = link(RPATH + "'$ORIGIN/../lib:$ORIGIN/../good'")
    run_shell("aarch64-linux-gnu-gcc -shared -fPIC inner.c -o lib/libinner.so", tmp_path)
    assert str(tmp_path / "good/libinner.so") in get_libraries(lint("--dependencies", SELECT, program))


def test_fix_leaves_dependencies_unchanged(link, tmp_path):
    program = link(RPATH + "'$ORIGIN/../lib:$ORIGIN/../bad'")
    before = (tmp_path / "bad/libinner.so").read_bytes()
    assert lint("--dependencies", "--fix", SELECT, program).status == 1
    assert (tmp_path / "bad/libinner.so").read_bytes() == before


@pytest.fixture
def system(link, tmp_path):
    """A system whose libraries are found only through ld.so.conf and an absolute symlink."""
    link("")
    run_shell("""
        mkdir -p root/etc/ld.so.conf.d root/opt/lib root/opt/real root/usr/bin root/lib64
        echo 'include ld.so.conf.d/*.conf' >root/etc/ld.so.conf
        printf '# comment\\n/opt/lib\\ninclude /etc/ld.so.conf\\n' >root/etc/ld.so.conf.d/opt.conf
        cp bin/program root/usr/bin && cp lib/libouter.so root/opt/lib && cp bad/libinner.so root/opt/real
        ln -s /opt/real/libinner.so root/opt/lib/libinner.so
        echo 'void stub(void) {}' >stub.c
        gcc -g -shared -nostdlib stub.c -o root/lib64/libc.so.6
        gcc -g -shared -nostdlib stub.c -o root/lib64/ld-linux-x86-64.so.2
    """, tmp_path)
    return tmp_path / "root"


def test_sysroot_replaces_the_host(system):
    report = lint("--dependencies", SELECT, "--sysroot", system, system / "usr/bin/program")
    assert report.status == 1 and report.get_symbols("fde-missing") == ["inner"]
    assert [Path(file["path"]).relative_to(system).as_posix() for file in report.json["files"]] == [
        "usr/bin/program", "lib64/ld-linux-x86-64.so.2", "opt/lib/libouter.so", "lib64/libc.so.6",
        "opt/lib/libinner.so"]
    (system / "lib64/libc.so.6").unlink()
    report = lint("--dependencies", SELECT, "--sysroot", system, system / "usr/bin/program")
    assert report.status == 2 and "libc.so.6: " in report.stderr


def test_musl_has_its_own_search(link, system):
    """musl's loader is its libc, inherits DT_RUNPATH, and does not read ld.so.conf."""
    loader = "-Wl,-dynamic-linker,/lib/ld-musl-x86_64.so.1 "
    run_shell("mkdir lib && mv lib64/libc.so.6 lib/ld-musl-x86_64.so.1", system)
    report = lint("--dependencies", SELECT, "--sysroot", system, link(loader + RUNPATH + "/opt/lib"))
    assert report.status == 1 and [Path(file["path"]).name for file in report.json["files"]] == [
        "program", "ld-musl-x86_64.so.1", "libouter.so", "libinner.so"]
    program = link(loader)
    assert lint("--dependencies", SELECT, "--sysroot", system, program).status == 2
    (system / "etc/ld-musl-x86_64.path").write_text("/lib:/opt/lib\n")
    assert lint("--dependencies", SELECT, "--sysroot", system, program).status == 1


def test_package_with_a_loader_is_a_system(system, tmp_path):
    run_shell("tar cf system.tar -C root . && rm root/lib64/libc.so.6 && tar cf no-libc.tar -C root .", tmp_path)
    report = lint("--dependencies", SELECT, "system.tar", cwd=tmp_path)
    [inner] = [file for file in report.json["files"] if file["path"] == "system.tar(opt/real/libinner.so)"]
    assert report.status == 1 and "system.tar(usr/bin/program)" in inner["loaded_by"]
    assert lint("--dependencies", SELECT, "no-libc.tar", cwd=tmp_path).status == 2


def test_package_without_a_loader_uses_the_host(system, tmp_path):
    run_shell("rm -r root/lib64 && tar cf application.tar -C root .", tmp_path)
    report = lint("--dependencies", SELECT, "application.tar", cwd=tmp_path)
    assert report.status == 1 and any(re.fullmatch("/.*/libc.so.6", file["path"]) for file in report.json["files"])
