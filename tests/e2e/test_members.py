"""Each member of an archive is checked, and valid variants of the formats are not rejected."""

import gzip
import hashlib
import io
import stat
import struct
import subprocess
import tarfile
import zipfile

import pytest
from harness import lint, require_tools, run_shell

COMPRESSORS = ["cat", "gzip", "xz -0", "zstd", "bzip2", "lz4", "lz4 -l", "xz -0 -Flzma"]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Return a program without findings, and one with debug-info-missing."""
    require_tools("gcc", "xz", "zstd", "bzip2", "lz4")
    directory = tmp_path_factory.mktemp("programs")
    run_shell("echo 'int main(void) { return 0; }' > a.c; gcc -g a.c -o good; gcc -O2 a.c -o bad", directory)
    return (directory / "good").read_bytes(), (directory / "bad").read_bytes()


def compress(command, data):
    return subprocess.run(command.split(), input=data, capture_output=True, check=True).stdout


def pad_bytes(data, alignment):
    return data + bytes(-len(data) % alignment)


def make_cpio(*members, link_count=1):
    """All `members`, which are (name, bytes), have the same inode number."""
    output = b""
    for name, data in (*members, ("TRAILER!!!", b"")):
        fields = (1, 0o100644, 0, 0, link_count, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        header = "070701" + "".join(f"{field:08X}" for field in fields) + name + "\0"
        output += pad_bytes(header.encode(), 4) + pad_bytes(data, 4)
    return output


def make_tar(*members):
    """Each member is (name, bytes) for a file, or (name, target) for a hard link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname, content = tarfile.LNKTYPE, content, b""
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def make_zip(*members, method=zipfile.ZIP_STORED, comment=b""):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for member in members:
            archive.writestr(*member)
        archive.comment = comment
    return buffer.getvalue()


def lint_archive(directory, data):
    """Return the exit status, and the member or error message of each file in the report."""
    (directory / "p").write_bytes(data)
    report = lint("p", cwd=directory)
    return report.status, [file["error"] or file["path"][2:-1] for file in report.json["files"]]


@pytest.mark.parametrize("command", COMPRESSORS)
def test_each_archive_of_an_initramfs_is_checked(tmp_path, programs, command):
    good, bad = programs
    parts = [make_cpio(("a", good)), compress(command, make_cpio(("b", good))), make_cpio(("c", good)),
             compress(command, make_cpio(("d", good))), gzip.compress(make_cpio(("e", bad)))]
    assert lint_archive(tmp_path, bytes(8).join(parts)) == (1, list("abcde"))
    assert lint_archive(tmp_path, b"".join(parts[1:4])) == (0, list("bcd"))
    assert lint_archive(tmp_path, parts[0] + parts[1][:-20])[0] == 2


@pytest.mark.parametrize("distance", [-4, 0, 4])
def test_cpio_trailer_near_the_end_of_a_chunk(tmp_path, programs, distance):
    filler = b"x" * ((128 << 10) + distance - len(make_cpio(("a", b""))))
    data = make_cpio(("a", filler)) + gzip.compress(make_cpio(("b", programs[1])))
    assert lint_archive(tmp_path, data) == (1, ["b"])


@pytest.mark.parametrize("command", COMPRESSORS)
def test_only_a_boot_configuration_may_follow_an_initramfs(tmp_path, programs, command):
    data, text = compress(command, make_cpio(("a", programs[0]))), b"kernel.quiet = 1\n\0\0\0"
    footer = struct.pack("<II", len(text), sum(text)) + b"#BOOTCONFIG\n"
    assert lint_archive(tmp_path, data + text + footer) == (0, ["a"])
    assert lint_archive(tmp_path, data + text)[0] == 2


@pytest.mark.parametrize("command", COMPRESSORS[1:-1])
def test_data_after_an_empty_frame(tmp_path, programs, command):
    parts = [b"", make_tar(("a", programs[0])), b"", make_tar(("b", programs[1])), b""]
    assert lint_archive(tmp_path, b"".join(compress(command, part) for part in parts)) == (1, ["a", "b"])


def test_hard_link_outlives_its_target(tmp_path, programs):
    good, bad = programs
    assert lint_archive(tmp_path, make_tar(("a", bad), ("b", "a"), ("a", good))) == (1, ["a", "b"])
    assert lint_archive(tmp_path, make_tar(("a", bad), ("a", good), ("b", "a"))) == (0, ["a"])
    linked = make_cpio(("a", b""), ("b", b""), ("c", bad), link_count=3)
    assert lint_archive(tmp_path, linked) == (1, ["c"])
    assert lint_archive(tmp_path, linked + make_cpio(("a", good), ("c", good))) == (1, ["a", "b", "c"])


@pytest.mark.parametrize("make_archive", [make_tar, make_zip])
@pytest.mark.parametrize("first, second", [("e\u0301", "\u00e9"), ("link/../a", "a")])
def test_similar_names_are_distinct_members(tmp_path, programs, make_archive, first, second):
    good, bad = programs
    for content, expected_status in (good, 0), (bad, 1):
        status, names = lint_archive(tmp_path, make_archive((first, content), (second, good)))
        assert (status, len(names)) == (expected_status, 2)


def test_nested_package_does_not_replace_a_member(tmp_path, programs):
    good, bad = programs
    data = make_tar(("p.tar", make_tar(("x", good))), ("p.tar/x", bad))
    assert lint_archive(tmp_path, data) == (1, ["p.tar)(x", "p.tar/x"])


def test_package_in_an_ar_archive(tmp_path, programs):
    for content, status in zip(programs, (0, 1)):
        write_files(tmp_path, [("a", programs[0]), ("b.tgz", gzip.compress(make_tar(("c", content))))])
        run_shell("rm -f p.a; ar rcS p.a a b.tgz", tmp_path)
        assert lint_archive(tmp_path, (tmp_path / "p.a").read_bytes()) == (status, ["a", "b.tgz)(c"])


def test_conda_packages(tmp_path, programs):
    good, bad = programs
    payload = make_tar(("bin/a", good), ("info/index.json", b"{}"))
    info = ("info-p-1.tar.zst", compress("zstd", make_tar(("info/test/damaged.tar.gz", b"\x1f\x8b\x08"))))
    members = [("metadata.json", b"{}"), ("pkg-p-1.tar.zst", compress("zstd", payload)), info]
    assert lint_archive(tmp_path, make_zip(*members)) == (0, ["bin/a"])
    assert lint_archive(tmp_path, make_zip(("bin/a", bad), *members)) == (1, ["bin/a", "bin/a"])
    assert lint_archive(tmp_path, compress("bzip2", payload)) == (0, ["bin/a"])


def test_zstd_window_limit(tmp_path, programs):
    data = bytearray(compress("zstd --long=31", make_tar(("a", programs[0]))))
    assert lint_archive(tmp_path, data) == (0, ["a"])
    data[5] += 8  # Doubles the size in Window_Descriptor.
    assert lint_archive(tmp_path, data) == (2, ["the zstd window size exceeds the limit of 2 GiB"])


def test_zip_with_the_longest_comment(tmp_path, programs):
    data = make_zip(("a", programs[0]), comment=b"PK\5\6".rjust(65000, b"x").ljust(65535, b"x"))
    assert lint_archive(tmp_path, data) == (0, ["a"])
    assert lint_archive(tmp_path, data[:-65540])[0] == 2


def test_zip_with_lzma(tmp_path, programs):
    data = make_zip(("empty", b""), ("a", programs[0]), method=zipfile.ZIP_LZMA)
    assert lint_archive(tmp_path, data) == (0, ["a"])
    assert lint_archive(tmp_path, data[:500] + b"damage" + data[506:])[0] == 2


def test_unknown_zip_method_is_not_called_corrupt(tmp_path):
    data = bytearray(make_zip(("a", b"text")))
    data[8] = data[data.index(b"PK\1\2") + 10] = 9  # Deflate64
    status, (message,) = lint_archive(tmp_path, data)
    assert (status, message.partition(":")[0]) == (2, "unsupported")


def make_rpm_header(tags):
    """`tags` maps a tag to (struct format of an item, or "s" for strings; items)."""
    index, data = b"", b""
    for tag, (item_format, items) in sorted(tags.items()):
        data = pad_bytes(data, struct.calcsize(item_format))
        index += struct.pack(">4I", tag, {"H": 3, "I": 4, "Q": 5, "s": 8}[item_format], len(data), len(items))
        data += b"".join(item.encode() + b"\0" if item_format == "s" else struct.pack(f">{item_format}", item)
                         for item in items)
    return b"\x8e\xad\xe8\x01" + struct.pack(">3I", 0, len(tags), len(data)) + index + data


def make_rpm(payload, tags):
    return b"\xed\xab\xee\xdb".ljust(96, b"\0") + make_rpm_header({}) + make_rpm_header(tags) + payload


def test_rpm_with_an_uncompressed_payload_matches_its_alt_digest(tmp_path, programs):
    payload = make_cpio(("a", programs[0]))
    tags = {tag: ("s", [hashlib.sha256(data).hexdigest()])
            for tag, data in ((5092, gzip.compress(payload)), (5097, payload))}
    assert lint_archive(tmp_path, make_rpm(payload, tags)) == (0, ["a"])
    assert lint_archive(tmp_path, make_rpm(payload.replace(b"GNU C", b"GNU D"), tags))[0] == 2


def test_rpm_with_a_stripped_payload(tmp_path, programs):
    good, bad = programs
    regular = stat.S_IFREG | 0o755
    names, modes, inodes, flags, sizes = zip(
        ("a", regular, 1, 0, len(bad)), ("b", regular, 1, 0, len(bad)), ("directory", stat.S_IFDIR, 2, 0, 4096),
        ("ghost", regular, 3, 64, 9), ("link", stat.S_IFLNK, 4, 0, 1), ("z", regular, 5, 0, len(good)))
    tags = {1117: ("s", names), 1118: ("s", ["/bin/"]), 1116: ("I", [0] * 6), 1030: ("H", modes), 5008: ("Q", sizes),
            1096: ("I", inodes), 1095: ("I", [1] * 6), 1037: ("I", flags), 1036: ("s", ["", "", "", "", "a", ""])}
    records = [b"07070X%08x\0\0" % index + pad_bytes(data, 4)
               for index, data in ((2, b""), (4, b"a"), (5, good), (0, b""), (1, bad))]
    data = make_rpm(compress("zstd", b"".join(records) + make_cpio()), tags)
    assert lint_archive(tmp_path, data) == (1, ["bin/b", "bin/z"])
    for damaged in records[:-1], records + records[:1], [b"07070X00000009\0\0"]:
        assert lint_archive(tmp_path, make_rpm(b"".join(damaged) + make_cpio(), tags))[0] == 2


def write_files(directory, members):
    for name, data in members:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)


@pytest.mark.parametrize("directory, status", [("test", 0), ("a/tests/b", 0), ("testdata", 0), ("latest", 2)])
def test_damaged_test_data_is_skipped_and_counted(tmp_path, programs, directory, status):
    good = programs[0]
    oversized = tarfile.TarInfo("big")
    oversized.size = 1 << 40
    damaged = {"a.tar": make_tar(("a", good))[:600], "b.gz": gzip.compress(good)[:-9], "elf": good[:100],
               "empty.so": b"", "lib.a": b"!<arch>\nshort", "oversized.tar": oversized.tobuf(tarfile.GNU_FORMAT)}
    members = [("z", good), *((f"{directory}/{name}", data) for name, data in damaged.items())]
    write_files(tmp_path, [("p.tar", make_tar(*members)), *((f"test/{name}", data) for name, data in members)])
    for path in "p.tar", "test":
        report = lint(path, cwd=tmp_path)
        errors = [file for file in report.json["files"] if file["error"]]
        assert (report.status, len(errors)) == (status, len(damaged) if status else 0)
        assert report.json["summary"]["passed_over"] == len(damaged) - len(errors)
    assert lint("test", f"test/{directory}/elf", cwd=tmp_path).status == 2


def test_valid_test_data_is_checked_and_host_errors_are_reported(tmp_path, programs):
    write_files(tmp_path, [("d/app", programs[0]), ("d/tests/p.tar", make_tar(("a", programs[1])))])
    assert lint("d", cwd=tmp_path).status == 1
    assert lint("d", cwd=tmp_path, env={"TMPDIR": str(tmp_path / "missing")}).status == 2


@pytest.mark.parametrize("name, target, expected", [
    ("doc", "nowhere", (0, 1)), ("doc", "/nowhere", (0, 1)), ("doc", "app/x", (0, 1)),
    ("liba.so", "nowhere", (2, 2)), ("loop", "loop", (2, 2)),
    ("liba.so", "/app", (0, 1)), ("liba.so", "../app", (1, 2)),
])
def test_symlink_in_an_unpacked_package(tmp_path, programs, name, target, expected):
    write_files(tmp_path, [("d/app", programs[0]), ("app", programs[1])])
    (tmp_path / "d" / name).symlink_to(target)
    report = lint("d", cwd=tmp_path)
    assert (report.status, len(report.json["files"])) == expected


def test_absolute_symlink_is_resolved_in_the_directory_first(tmp_path, programs):
    outside = tmp_path / "app"
    write_files(tmp_path, [("d/other", programs[0]), ("app", programs[1])])
    (tmp_path / "d/link").symlink_to(outside)
    assert lint("d", cwd=tmp_path).status == 1
    write_files(tmp_path, [(f"d{outside}", programs[0])])
    assert lint("d", cwd=tmp_path).status == 0


def test_each_of_concatenated_zips_is_checked(tmp_path, programs):
    good, bad = programs
    assert lint_archive(tmp_path, make_zip(("a", bad), comment=b"text") + make_zip(("b", good))) == (1, ["a", "b"])
    assert lint_archive(tmp_path, b"".join(make_zip((name, good)) for name in "abc")) == (0, ["a", "b", "c"])


@pytest.mark.parametrize("directory, expected_status", [("tests", 0), ("lib", 2)])
def test_link_loop_is_skipped_only_in_test_data(tmp_path, programs, directory, expected_status):
    (tmp_path / "good").write_bytes(programs[0])
    (tmp_path / directory).mkdir()
    (tmp_path / directory / "loop").symlink_to("loop")
    assert lint(tmp_path).status == expected_status
