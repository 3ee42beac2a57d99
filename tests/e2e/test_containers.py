"""A container image is checked as the merged file system of its layers."""

import gzip
import hashlib
import io
import json
import tarfile

import pytest
from harness import lint, require_tools, run_dwlint, run_shell

LAYER_MEDIA_TYPE = "application/vnd.oci.image.layer.v1.tar"


def make_tar(members):
    """Return a tar of `members`, which maps each name to bytes, or to (tar type, target) for a link or directory."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (info.type, info.linkname), content = content, b""
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def make_docker_archive(images):
    members, manifest = {}, []
    for layers in images:
        names = [f"{hashlib.sha256(make_tar(layer)).hexdigest()}/layer.tar" for layer in layers]
        members.update(zip(names, map(make_tar, layers)))
        manifest.append({"Config": "config.json", "Layers": names})
    return {**members, "manifest.json": json.dumps(manifest).encode()}


def make_oci_archive(images, compress=gzip.compress):
    members = {}

    def add_blob(data, media_type=""):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        digest = hashlib.sha256(data).hexdigest()
        members[f"blobs/sha256/{digest}"] = data
        return {"mediaType": media_type, "digest": f"sha256:{digest}"}

    compressed = {data: compress(data) for layers in images for data in map(make_tar, layers)}
    manifests = [add_blob({"layers": [add_blob(compressed[make_tar(layer)], LAYER_MEDIA_TYPE) for layer in layers]})
                 for layers in images]
    attestation = add_blob({"layers": [add_blob({}, "application/vnd.in-toto+json")]})
    not_pulled = [{"digest": "sha256:0"}, add_blob({"layers": [{"mediaType": LAYER_MEDIA_TYPE, "digest": "sha256:1"}]})]
    index = {"manifests": [add_blob({"manifests": [*manifests, attestation, *not_pulled]})]}
    return {**members, "index.json": json.dumps(index).encode()}


IMAGE_FORMATS = {"docker": make_docker_archive, "oci": make_oci_archive,
                 "oci-plain": lambda images: make_oci_archive(images, bytes)}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    require_tools("gcc")
    directory = tmp_path_factory.mktemp("files")
    run_shell("""echo 'int main(void) { return 0; }' > a.c; gcc -g -Wl,--build-id a.c -o good; gcc a.c -o bad
          objcopy --only-keep-debug good debug; strip good -o stripped""", directory)
    return {name: (directory / name).read_bytes() for name in ("good", "bad", "debug", "stripped")}


def lint_image(directory, members):
    (directory / "image.tar").write_bytes(make_tar(members))
    report = lint("image.tar", cwd=directory)
    return report.status, sorted(file["path"].rpartition("(")[2][:-1] for file in report.json["files"])


@pytest.mark.parametrize("image_format", IMAGE_FORMATS)
def test_files_deleted_or_replaced_by_a_later_layer_are_not_checked(tmp_path, files, image_format):
    good, bad = files["good"], files["bad"]
    first = dict.fromkeys(["deleted", "build/a/b", "opaque/old", "replaced", "scripted", "linked", "directory/a",
                           "again"], bad)
    first.update(dict.fromkeys(["deleted2", "builder/retained", "usr/retained"], good))
    second = {".wh.deleted": b"", ".wh.build": b"", "opaque/new": good, "opaque/.wh..wh..opq": b"", "./replaced": good,
              "scripted": b"#!/bin/sh", "linked": (tarfile.SYMTYPE, "replaced"), "directory": b"text",
              "usr": (tarfile.DIRTYPE, ""), ".wh.again": b"", "usr/.wh.libdeleted.so": b""}
    assert lint_image(tmp_path, IMAGE_FORMATS[image_format]([[first, second, {}, {"again": good}]])) == (
        0, ["again", "builder/retained", "deleted2", "opaque/new", "replaced", "usr/retained"])


@pytest.mark.parametrize("image_format", IMAGE_FORMATS)
def test_deleted_debug_file_is_missing(tmp_path, files, image_format):
    layers = [{"usr/lib/debug/app.debug": files["debug"]}, {"app": files["stripped"]}]
    assert lint_image(tmp_path, IMAGE_FORMATS[image_format]([layers])) == (0, ["app"])
    assert lint_image(tmp_path, IMAGE_FORMATS[image_format]([[*layers, {"usr/lib/.wh.debug": b""}]])) == (1, ["app"])


def test_hard_link_remains_after_its_target_is_replaced(tmp_path, files):
    first = {"a": files["bad"], "b": (tarfile.LNKTYPE, "a"), "c": (tarfile.LNKTYPE, "a"), "d": (tarfile.LNKTYPE, "a")}
    assert lint_image(tmp_path, make_oci_archive([[first, {"a": files["good"], ".wh.b": b""}]])) == (1, ["a", "c"])


@pytest.mark.parametrize("image_format", IMAGE_FORMATS)
def test_shared_layer_is_checked_once_and_applies_to_each_image(tmp_path, files, image_format):
    base = {"both": files["good"], "one": files["bad"]}
    assert lint_image(tmp_path, IMAGE_FORMATS[image_format]([[base, {".wh.one": b""}], [base]])) == (1, ["both", "one"])


def test_corrupt_image_is_rejected(tmp_path, files):
    members = IMAGE_FORMATS["oci-plain"]([[{"a": files["good"]}, {"b": files["good"]}]])
    name = next(iter(members))
    assert lint_image(tmp_path, {**members, name: members[name].replace(b"GNU C", b"GNU D")})[0] == 2
    del members[name]
    assert lint_image(tmp_path, members)[0] == 2


@pytest.mark.parametrize("text", [b'{"name": "a web page"}', b'[{"Layers": ["none", 1]}]', b"{", b""])
def test_unrelated_manifest_is_not_an_image(tmp_path, files, text):
    assert lint_image(tmp_path, {"manifest.json": text, "index.json": text, "app": files["bad"]}) == (1, ["app"])


def test_baseline_matches_a_file_in_another_layer(tmp_path, files):
    lint_image(tmp_path, make_oci_archive([[{"app": files["bad"]}]]))
    run_dwlint("--write-baseline=b.json", "image.tar", cwd=tmp_path)
    lint_image(tmp_path, make_oci_archive([[{"app": files["bad"], "new": b""}, {"app": files["bad"]}]]))
    assert run_dwlint("--baseline=b.json", "image.tar", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("image_format", IMAGE_FORMATS)
@pytest.mark.parametrize("content, status", [("good", 0), ("bad", 1)])
def test_hard_link_to_a_lower_layer_outlives_its_target(tmp_path, files, image_format, content, status):
    layers = [{"old": files[content]}, {"link": (tarfile.LNKTYPE, "old")}, {".wh.old": b""}]
    assert lint_image(tmp_path, IMAGE_FORMATS[image_format]([layers])) == (status, ["link"])


def make_archive_of_raw_layers(layers, order=None, **entry):
    members = {f"{index}.tar": layer for index, layer in enumerate(layers)}
    names = [f"{index}.tar" for index in order or range(len(layers))]
    return {**members, "manifest.json": json.dumps([{"Layers": names, **entry}]).encode()}


@pytest.mark.parametrize("layer", [b"", gzip.compress(b""), bytes(1024), gzip.compress(bytes(1024))],
                         ids=["no-bytes", "gzip", "end-marker", "gzip-end-marker"])
def test_empty_layer(tmp_path, files, layer):
    members = make_archive_of_raw_layers([make_tar({"app": files["good"]}), layer])
    assert lint_image(tmp_path, members) == (0, ["app"])


@pytest.mark.parametrize("last_size, status", [(512 + 512, 0), (512 + 100, 0), (512 + 99, 2), (400, 2)],
                         ids=["padded", "unpadded", "in-data", "in-header"])
def test_layer_may_end_after_a_complete_member(tmp_path, files, last_size, status):
    first_size = 512 + len(files["good"]) + -len(files["good"]) % 512
    layer = make_tar({"app": files["good"], "text": b"x" * 100})[:first_size + last_size]
    assert lint_image(tmp_path, make_archive_of_raw_layers([layer]))[0] == status


@pytest.mark.parametrize("size, status", [(None, 0), (0, 2)])
def test_docker_layer_is_compared_with_its_diff_id(tmp_path, files, size, status):
    layers = [make_tar({"a": files["good"]}), make_tar({"b": files["good"]})]
    config = {"rootfs": {"diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}" for layer in layers]}}
    members = make_archive_of_raw_layers([layers[0], layers[1][:size]], Config="config.json")
    assert lint_image(tmp_path, {**members, "config.json": json.dumps(config).encode()})[0] == status


def test_repeated_layer_is_read_once_and_applies_at_its_last_position(tmp_path, files):
    repeated = make_tar({"app": files["good"], "data": bytes(1 << 20)})
    layers = [repeated, make_tar({"app": files["bad"]})]
    # 5,000 reads would exceed the limit on decompressed size.
    assert lint_image(tmp_path, make_archive_of_raw_layers(layers, [0] * 5000 + [1, 0])) == (0, ["app"])
    assert lint_image(tmp_path, make_archive_of_raw_layers(layers, [0] * 5000 + [1])) == (1, ["app"])


@pytest.mark.parametrize("missing_names, status", [(["arm64", "extra"], 0), (["arm64"], 2), (["amd64", "arm64"], 2)])
def test_platform_that_was_not_pulled_has_only_shared_layers(tmp_path, files, missing_names, status):
    layers = {name: {name: files["good"]} for name in ("base", "amd64", "arm64", "extra")}
    members = IMAGE_FORMATS["oci-plain"]([[layers["base"], layers["amd64"]],
                                          [layers["base"], layers["arm64"], layers["extra"]]])
    for name in missing_names:
        del members[f"blobs/sha256/{hashlib.sha256(make_tar(layers[name])).hexdigest()}"]
    assert lint_image(tmp_path, members)[0] == status


@pytest.mark.parametrize("image_format, marker", [("oci", "oci-layout"), ("docker", "repositories")])
@pytest.mark.parametrize("argument", ["out", "out/image/"])
@pytest.mark.parametrize("whiteout, expected", [(".wh.old", (0, 1)), (".wh.other", (1, 2))])
def test_image_as_a_directory(tmp_path, files, image_format, marker, argument, whiteout, expected):
    members = IMAGE_FORMATS[image_format]([[{"app": files["good"], "old": files["bad"]}, {whiteout: b""}]])
    for name, data in {**members, marker: b"{}"}.items():
        path = tmp_path / "out/image" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    report = lint(argument, cwd=tmp_path)
    assert (report.status, len(report.json["files"])) == expected


def test_the_limit_on_manifests(tmp_path, files):
    for count, status in (1000, 0), (1001, 2):
        manifest = json.dumps([{"Layers": ["0.tar"]}] * count).encode()
        members = {"0.tar": make_tar({"app": files["good"]}), "manifest.json": manifest}
        assert lint_image(tmp_path, members)[0] == status
    assert "limit of 1,000" in lint("image.tar", cwd=tmp_path).file["error"]


def test_image_directory_without_binaries_is_rejected(tmp_path, files):
    members = make_archive_of_raw_layers([make_tar({"old": files["good"]}), make_tar({".wh.old": b""})])
    (tmp_path / "image").mkdir()
    for name, data in {**members, "repositories": b"{}", "../app": files["good"]}.items():
        (tmp_path / "image" / name).write_bytes(data)
    errors = [file["error"] for file in lint("image", "app", cwd=tmp_path).json["files"]]
    assert errors == ["nothing to check: no ELF file was found", None]
