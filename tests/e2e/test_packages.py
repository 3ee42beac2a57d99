"""Packages, compressed files, standard input, --sysroot and --self-contained."""

import gzip
import hashlib
import io
import json
import os
import resource
import shutil
import struct
import subprocess
import tarfile
import zipfile

import pytest
from harness import DWLINT, lint, require_tools, run_dwlint, run_shell

PRELUDE = r"""
deb() {
  mkdir -p "$1/DEBIAN"
  printf 'Package: p\nVersion: 1\nArchitecture: all\nMaintainer: m <m@localhost>\nDescription: d\n' >"$1/DEBIAN/control"
  dpkg-deb "-Z${3:-gzip}" --build "$1" "$2"
}
rpm() {
  printf 'Name: p\nVersion: 1\nRelease: 1\nSummary: s\nLicense: l\nAutoReqProv: no\n%%description\nd\n' >p.spec
  printf '%%install\ncp -a %s/. %%{buildroot}\n%%files\n/usr\n' "$PWD/$1" >>p.spec
  HOME=$PWD rpmbuild -bb -D "_topdir $PWD/top" -D "_tmppath $PWD" -D "_binary_payload $3" -D '__os_install_post %nil' \
    -D '_build_id_links none' -D 'debug_package %nil' p.spec
  mv top/RPMS/*/*.rpm "$2"
}
"""
APP = "usr/bin/app"
FORMATS = {
    "p.deb": "deb root p.deb xz",
    "p.ddeb": "deb root p.ddeb zstd",
    "gzip.deb": "deb root gzip.deb",
    "p.rpm": "rpm root p.rpm w6.gzdio",
    "xz.rpm": "rpm root xz.rpm w2.xzdio",
    "zstd.rpm": "rpm root zstd.rpm w3.zstdio",
    "plain.rpm": "rpm root plain.rpm w.ufdio",
    "runnable.jar": "cd root; zip -qry0 ../p.zip usr; (echo '#!/bin/sh'; cat ../p.zip) > ../runnable.jar",
    "p.whl": "cd root; zip -qry ../p.whl usr",
    "p.jar": "bsdtar -C root --format zip -cf p.jar usr",
    "android.apk": "cd root; zip -qry0 ../android.apk usr",
    "alpine.apk": "echo p > .PKGINFO; tar -b1 -c .PKGINFO | head -c 1024 | gzip > alpine.apk;"
                  "tar -C root -cz usr >> alpine.apk",
    "p.conda": "tar -C root -c usr | zstd > pkg-p-1.tar.zst; echo {} > metadata.json;"
               "zip -q0 p.conda metadata.json pkg-*",
    "p.tar": "tar -C root -cf p.tar .",
    "v7.tar": "tar -C root --format v7 -cf v7.tar .",
    "p.cpio.gz": "bsdtar -C root --format newc -c usr | gzip > p.cpio.gz",
    **{f"p.tar.{suffix}": f"tar -C root -c . | {tool} > p.tar.{suffix}"
       for suffix, tool in dict(gz="gzip", xz="xz", zst="zstd", bz2="bzip2", lz4="lz4", lzma="xz -Flzma").items()},
}


def build_inputs(script, directory):
    require_tools("gcc", "dpkg-deb", "rpmbuild", "bsdtar", "zip", "zstd", "lz4", "bzip2", "xz", "dwz", "llvm-dwp-22")
    run_shell(PRELUDE + script, directory)


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tree")
    build_inputs("""
        mkdir -p root/usr/bin root/usr/share
        echo 'struct s { long a, b, c, d; } v; int main(void) { return v.a; }' > app.c
        gcc -g -Wl,--build-id app.c -o root/usr/bin/app
        ln -s /usr/bin/ls root/usr/bin/list
        echo text | gzip > root/usr/share/changelog.gz""", directory)
    return directory


@pytest.fixture
def workspace(template_directory, tmp_path):
    shutil.copytree(template_directory, tmp_path, symlinks=True, dirs_exist_ok=True)
    return tmp_path


def get_paths(report):
    return [file["path"] for file in report.json["files"]]


def open_as_file(directory, data):
    (directory / "saved").write_bytes(data)
    return (directory / "saved").open()


def write_tar(path, members):
    with tarfile.open(path, "w") as tar:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))


@pytest.mark.parametrize("name", FORMATS)
def test_package_matches_its_files_and_corruption_is_exit_2(name, workspace):
    build_inputs(FORMATS[name], workspace)
    report = lint(name, cwd=workspace)
    assert (report.status, get_paths(report)) == (0, [f"{name}({APP})"])
    assert report.file["coverage"] == lint(f"root/{APP}", cwd=workspace).file["coverage"]

    original = (workspace / name).read_bytes()
    is_plain = name.endswith(".tar")
    content_size = len(original.rstrip(b"\0")) if is_plain else len(original)
    variants = [original[:size] for size in (0, 5, 100, content_size // 2, content_size - 200, content_size - 2)]
    offset = {"p.tar": 512, "v7.tar": 512, "p.whl": content_size // 3,
              "p.jar": content_size // 3}.get(name, content_size - 900)
    variants.append(original[:offset] + bytes(byte ^ 0x55 for byte in original[offset:offset + 8]) +
                    original[offset + 8:])
    for data in variants:
        (workspace / name).write_bytes(data)
        assert run_dwlint(name, f"root/{APP}", cwd=workspace).returncode == 2, len(data)


def test_tar_truncated_between_members_and_gzip_checksum_mismatch(workspace):
    app = (workspace / "root" / APP).read_bytes()
    write_tar(workspace / "p.tar", [("a", app), ("b", app)])
    original = (workspace / "p.tar").read_bytes()
    (workspace / "p.tar").write_bytes(original[:512 + (len(app) + 511) // 512 * 512])
    assert "end-of-archive marker" in lint("p.tar", cwd=workspace).file["error"]
    compressed = bytearray(gzip.compress(original))
    compressed[-8] ^= 1
    (workspace / "p.tgz").write_bytes(compressed)
    assert "incorrect data check" in lint("p.tgz", cwd=workspace).file["error"]


def test_tar_with_truncated_padding_is_valid(workspace):
    app = (workspace / "root" / APP).read_bytes()
    write_tar(workspace / "p.tar", [("a", app), ("b", app)])
    members = 2 * (512 + (len(app) + 511) // 512 * 512)
    (workspace / "p.tar").write_bytes((workspace / "p.tar").read_bytes()[:members + 512])
    report = lint("p.tar", cwd=workspace)
    assert (report.status, get_paths(report)) == (0, ["p.tar(a)", "p.tar(b)"])


@pytest.mark.parametrize("digest", ["SHA-256", "MD5"])
def test_the_digest_of_an_rpm_is_compared(digest, workspace):
    build_inputs(FORMATS["plain.rpm"], workspace)
    data = (workspace / "plain.rpm").read_bytes()
    if digest == "MD5":  # rpm before 4.14 has no SHA-256 payload digest.
        start = data.index(b"\x8e\xad\xe8\x01", 100)
        md5_header = data[start:].replace(struct.pack(">II", 5092, 8), struct.pack(">II", 5091, 8))
        data = data[:start].replace(hashlib.md5(data[start:]).digest(), hashlib.md5(md5_header).digest()) + md5_header
    assert lint("-", stdin=open_as_file(workspace, data)).status == 0
    assert digest in lint("-", stdin=open_as_file(workspace, data.replace(b"GNU C", b"GNU D"))).file["error"]


def test_package_is_rejected_without_libarchive(workspace):
    build_inputs(
        f"{FORMATS['p.deb']}; {FORMATS['p.tar']}; {FORMATS['p.tar.gz']}; {FORMATS['p.jar']}; mkdir directory lib;"
        f"bzip2 < root/{APP} > app.bz2; cp p.deb root/{APP} directory; gzip < root/{APP} > app.gz\n"
        ": > lib/libarchive.so.13", workspace)
    environment = {**os.environ, "LD_LIBRARY_PATH": str(workspace / "lib")}
    for name in "p.deb", "p.tar", "p.tar.gz", "p.jar", "app.bz2", "directory":
        result = run_dwlint(name, cwd=workspace, env=environment)
        assert result.returncode == 2 and "requires libarchive.so.13" in result.stderr, name
    assert run_dwlint("app.gz", f"root/{APP}", cwd=workspace, env=environment).returncode == 0


def test_layers_without_a_manifest_are_packages(workspace):
    layer = "blobs/sha256/" + "a" * 64
    build_inputs(f"mkdir -p blobs/sha256; tar -C root -cz . > {layer}; head -c 1024 /dev/zero > layer.tar;"
                 "tar -cf image.tar blobs layer.tar", workspace)
    report = lint("image.tar", cwd=workspace)
    assert (report.status, get_paths(report)) == (0, [f"image.tar({layer})({APP})"])


def test_directory_of_packages_and_other_compressed_files(workspace):
    build_inputs(f"""mkdir d; deb root d/p.deb; xz < root/{APP} > d/m.ko.xz
        gzip < app.c > d/a.1.gz; xz < app.c > d/b.xz; zip -q d/plain.jar app.c""", workspace)
    report = lint("d", cwd=workspace)
    assert (report.status, get_paths(report)) == (0, ["d/m.ko.xz", f"d/p.deb({APP})"])
    assert "nothing to check" in lint("d/plain.jar", cwd=workspace).file["error"]
    for data in (b"", (workspace / "d/p.deb").read_bytes()[:-100]):
        (workspace / "d/p.deb").write_bytes(data)
        assert lint("d", cwd=workspace).status == 2


@pytest.mark.parametrize("source, path", [
    (f"cat root/{APP}", "-"), (f"zstd < root/{APP}", "-"), ("tar -C root -cz .", f"-({APP})"),
    ("bsdtar -C root --format zip -cf p.zip usr; cat p.zip", f"-({APP})"),
])
def test_standard_input(source, path, workspace):
    report = json.loads(run_shell(f"({source}) | '{DWLINT}' --format=json -", workspace))
    assert [(file["path"], file["error"]) for file in report["files"]] == [(path, None)]


@pytest.mark.parametrize("text", ["", "words"])
def test_standard_input_without_a_binary(text):
    assert run_dwlint("-", input=text).returncode == 2


@pytest.mark.parametrize("split", [
    'id=$(readelf -n $app | sed -n "s/.*Build ID: //p"); mkdir -p $debug/.build-id/xx;'
    "objcopy --only-keep-debug $app $debug/.build-id/xx/$id.debug; strip $app",
    "objcopy -R .note.gnu.build-id $app; objcopy --only-keep-debug $app $debug/app.debug;"
    "objcopy -S --add-gnu-debuglink $debug/app.debug $app",
    "cp $app copy; dwz -m $debug/common -M /usr/lib/debug/common $app copy",
    "gcc -g -gsplit-dwarf app.c -o $app; mkdir -p $debug/usr/bin;"
    "llvm-dwp-22 -e $app -o $debug/usr/bin/app.dwp; rm $app*.dwo",
], ids=["build-id", "debuglink", "dwz", "dwp"])
def test_a_package_pairs_with_its_debug_package(split, workspace):
    build_inputs(f"app=root/{APP} debug=dbg/usr/lib/debug; mkdir -p $debug; {split};"
                 "deb root p.deb; deb dbg dbg.deb; rm -r root dbg", workspace)
    assert lint("p.deb", cwd=workspace).status != 0
    report = lint("--self-contained", "dbg.deb", "p.deb", cwd=workspace)
    assert (report.status, get_paths(report)) == (0, [f"p.deb({APP})"])
    assert report.file["coverage"]["debug_info"]["covered"] == 1


def test_a_link_in_a_package_stays_inside_it(workspace):
    build_inputs(
        f"""app=root/{APP}; objcopy --only-keep-debug $app app.debug; objcopy -S --add-gnu-debuglink app.debug $app
        ln -s "$PWD/app.debug" $app.debug; tar -C root -cf out.tar .
        ln -sf /../../store/x $app.debug; mkdir root/store; cp app.debug root/store/x
        tar -C root -cf in.tar .""", workspace)
    assert "debug-info-missing" in lint("out.tar", cwd=workspace).rules
    assert lint("in.tar", cwd=workspace).file["debug_file"] == "in.tar(store/x)"


def test_a_link_under_the_sysroot_stays_inside_it(workspace):
    assert get_paths(lint("--sysroot=root", "root", cwd=workspace)) == [f"root/{APP}"]
    assert lint("--sysroot=root", "root/usr/bin/list", cwd=workspace).status == 2
    build_inputs(f"cp root/{APP} root/usr/bin/ls", workspace)
    report = lint("--sysroot=root", "root/usr/bin/list", cwd=workspace)
    assert report.status == 0 and report.file["coverage"] == lint(f"root/{APP}", cwd=workspace).file["coverage"]


@pytest.mark.parametrize("name", ["p.rpm", "p.tar"])
def test_hard_links_are_one_file(name, workspace):
    build_inputs(f"ln root/{APP} root/usr/bin/liba.so; ln root/{APP} root/usr/bin/libb.so; {FORMATS[name]}", workspace)
    report = lint(name, cwd=workspace)
    assert (report.status, len(get_paths(report))) == (0, 1)


@pytest.mark.parametrize("name", ["", ".", "a/.."])
def test_a_member_without_a_name(name, workspace):
    write_tar(workspace / "p.tar", [(name, (workspace / "root" / APP).read_bytes())])
    assert get_paths(lint("p.tar", cwd=workspace)) == ["p.tar(?)"]


def test_member_paths_are_never_written(workspace):
    app = (workspace / "root" / APP).read_bytes()
    write_tar(workspace / "p.tar", [("../up", app), (f"{workspace}/absolute", app), ("caf\u00e9", app)])
    (workspace / "tmp").mkdir()
    before = set(workspace.rglob("*"))
    report = lint("../p.tar", cwd=workspace / "tmp", env={**os.environ, "TMPDIR": str(workspace / "tmp")})
    assert report.status == 0 and {"../p.tar(up)", "../p.tar(caf\u00e9)"} < set(get_paths(report))
    assert set(workspace.rglob("*")) == before
    assert "TMPDIR" in lint("p.tar", cwd=workspace, env={**os.environ, "TMPDIR": str(workspace / "none")}).file["error"]


def test_baseline_matches_a_member_across_package_versions(workspace):
    build_inputs(f"strip root/{APP}; deb root p_1.0_all.deb; cp p_1.0_all.deb p_1.1_all.deb", workspace)
    assert run_dwlint("p_1.1_all.deb", cwd=workspace).returncode == 1
    run_dwlint("--write-baseline=known", "p_1.0_all.deb", cwd=workspace)
    for path in ("p_1.1_all.deb", f"root/{APP}"):
        assert run_dwlint("--baseline=known", path, cwd=workspace).returncode == 0


def test_self_contained_excludes_the_build_directory(workspace):
    build_inputs("mkdir ship dir; gcc -g -gsplit-dwarf -c app.c; gcc app.o -o ship/app;"
                 "llvm-dwp-22 app.dwo -o dir/app.dwp", workspace)
    assert lint("ship", cwd=workspace).status == 0
    assert "dwo-missing" in lint("--self-contained", "ship", cwd=workspace).rules
    assert lint("--self-contained", "--debug-dir=dir", "ship", cwd=workspace).status == 0
    build_inputs("mv dir/app.dwp ship", workspace)
    assert "dwo-missing" in lint("--self-contained", "ship/app", cwd=workspace).rules
    assert lint("--self-contained", "ship", cwd=workspace).status == 0
    assert lint("--self-contained", "ship/app", "ship/app.dwp", cwd=workspace).status == 0
    assert lint("--self-contained", "ship/app.dwp", cwd=workspace).status == 2


def test_the_limit_on_nesting(workspace):
    build_inputs(f"cp root/{APP} 0.tar; for i in 1 2 3 4 5 6 7 8 9; do tar -cf $i.tar $((i - 1)).tar; done", workspace)
    assert lint("8.tar", cwd=workspace).status == 0
    assert "limit of 8" in lint("9.tar", cwd=workspace).file["error"]


def test_the_limit_on_inflated_size(workspace):
    build_inputs("truncate -s 100G big; tar -Scf p.tar big; rm big", workspace)
    assert "limit of 1 GiB" in lint("p.tar", cwd=workspace).file["error"]


def test_the_limit_on_members(workspace):
    (workspace / "p.tgz").write_bytes(gzip.compress(tarfile.TarInfo("a").tobuf() * 10_000) * 101)
    assert "1,000,000 members" in lint("p.tgz", cwd=workspace).file["error"]


@pytest.mark.parametrize("name", ["p.tar", "p.zip"])
def test_memory_and_descriptors_do_not_grow(name, workspace):
    def measure_peak_kib(filler_size):
        members = [(f"app{i}", (workspace / "root" / APP).read_bytes())
                   for i in range(40)] + [("data", b"x" * filler_size)]
        write_tar(workspace / "p.tar", members)
        with zipfile.ZipFile(workspace / "p.zip", "w") as archive:
            for member in members:
                archive.writestr(*member)
        subprocess.run(["/usr/bin/time", "-f%M", "-opeak", DWLINT, "-j1", name],
                       cwd=workspace, check=True, capture_output=True,
                       preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24)))
        return int((workspace / "peak").read_text())

    require_tools("/usr/bin/time")
    assert measure_peak_kib(48 << 20) < measure_peak_kib(1) + (16 << 10)
