"""One fault gives the same finding however the code and its debug information are packaged."""

import pytest
from harness import lint, require_tools
from samples import build_sample

# Without its CFI, victim has debug info and no FDE. The finding needs the DIE, the unit and the line table.
COMPILE = """
$CC -g -O1 $FLAGS -c "$INPUTS/main.c"
$CC -g -O1 $FLAGS -S "$INPUTS/victim.c"
[ "$BAD" = 0 ] || sed -i '/\\.cfi_/d' victim.s
$CC -c $(echo $FLAGS | grep -o -e -gsplit-dwarf || :) victim.s
gcc -Wl,--build-id main.o victim.o -o out
"""

COPY_FOR_DWZ = "cp out copy; "
MOVE = "mkdir -p moved/bin; mv out moved/bin/; mv *.dwo moved/"

# Each value is (compiler flags, post-link command, dwlint arguments, required tools...).
PACKAGINGS = {
    "plain": ("", "", "out"),
    "dwarf-2": ("-gdwarf-2", "", "out"),
    "dwarf-64": ("-gdwarf64", "", "out"),
    "zlib": ("", "objcopy --compress-debug-sections=zlib out", "out"),
    "zstd": ("", "objcopy --compress-debug-sections=zstd out", "out"),
    "zdebug": ("", "objcopy --compress-debug-sections=zlib-gnu out", "out"),
    "debuglink": ("", "split out out.debug", "out"),
    "debuglink-directory": ("", "split out .debug/out.debug", "out"),
    "debuglink-debug-dir": ("", 'split out "dbg$(pwd -P)/out.debug"', "--debug-dir=dbg out"),
    "debuglink-flat-dir": ("", "split out dbg/out.debug", "--debug-dir=none --debug-dir=dbg out"),
    "debuglink-symlink": ("", "mkdir lib; mv out lib/real; split lib/real lib/real.debug; ln -s lib/real out", "out"),
    "build-id": ("", 'split out "dbg/$(id_path out)"', "--debug-dir=dbg out"),
    "sysroot": ("", 'split out "root/usr/lib/debug/$(id_path out)"', "--sysroot=root out"),
    "debug-file": ("", "mv out full; strip full -o out", "--debug-file=full out"),
    "strip-debug": ("", "objcopy --only-keep-debug out d; objcopy -g --add-gnu-debuglink=d out", "out"),
    "eu-strip": ("", "eu-strip -f out.debug out", "out", "eu-strip"),
    "no-section-headers": ("", "mv out full; llvm-objcopy-22 --strip-sections full out", "--debug-file=full out",
                           "llvm-objcopy-22"),
    "install-tree": ("", 'mkdir -p t/usr/bin; split out "t/usr/lib/debug/$(id_path out)"; mv out t/usr/bin', "t"),
    "dwz": ("", COPY_FOR_DWZ + "dwz -m common out copy", "out", "dwz"),
    "dwz-standard": ("", COPY_FOR_DWZ + "dwz -5 -m common out copy", "out", "dwz"),
    "dwz-installed": ("", COPY_FOR_DWZ +
                      "mkdir -p dbg/.dwz/a; dwz -m dbg/.dwz/a/common -M /none/.dwz/a/common out copy;"
                      'split out "dbg/$(id_path out)"', "--debug-dir=dbg out", "dwz"),
    "dwo-4": ("-gsplit-dwarf -gdwarf-4", "", "out"),
    "dwo-5": ("-gsplit-dwarf -gdwarf-5", "", "out"),
    "dwo-moved": ("-gsplit-dwarf", MOVE, "moved/bin/out"),
    "dwo-stripped": ("-gsplit-dwarf", "split out out.debug", "out"),
    "dwo-object": ("-gsplit-dwarf", "", "victim.o"),
    "dwp-4": ("-gsplit-dwarf -gdwarf-4", "dwp -e out; rm *.dwo", "out", "dwp"),
    "dwp-5": ("-gsplit-dwarf -gdwarf-5", "llvm-dwp-22 *.dwo -o out.dwp; rm *.dwo", "out", "llvm-dwp-22", "clang-19"),
    "type-units-4": ("-fdebug-types-section -gdwarf-4", "", "out"),
    "type-units-5": ("-fdebug-types-section -gdwarf-5", "", "out"),
    "type-units-object": ("-fdebug-types-section -gdwarf-5", "", "victim.o"),
    "object": ("", "", "victim.o"),
    "object-sections": ("-ffunction-sections", "", "victim.o"),
    "object-compressed": ("", "objcopy --compress-debug-sections victim.o", "victim.o"),
    "module": ("", "ld -r --build-id main.o victim.o -o m.ko", "m.ko"),
    "module-debug-file": ("", "ld -r main.o victim.o -o m.ko; objcopy --only-keep-debug m.ko m.debug;"
                          "objcopy -g --add-gnu-debuglink=m.debug m.ko", "m.ko"),
    "emit-relocs": ("", "gcc -Wl,--build-id,--emit-relocs main.o victim.o -o out", "out"),
    "archive": ("", "ar rc lib.a main.o victim.o", "lib.a"),
    "thin-archive": ("", "mkdir lib; ar rcT lib/lib.a main.o victim.o", "lib/lib.a"),
    "nested-archive": ("", "ar rc inner.a main.o victim.o; ar rcT lib.a inner.a", "lib.a"),
    "bsd-archive": ("", "llvm-ar-22 --format=bsd rc lib.a main.o victim.o", "lib.a", "llvm-ar-22"),
}


def build_and_get_findings(name, directory, is_faulty):
    flags, post_link_command, arguments, *tools = PACKAGINGS[name]
    require_tools(*tools)
    directory.mkdir()
    # llvm-dwp never finishes on gcc's DWARF 5, and GNU dwp cannot read it.
    compiler = "clang-19" if "clang-19" in tools else "gcc"
    build_sample(f"CC={compiler} FLAGS='{flags}' BAD={is_faulty}\n{COMPILE}{post_link_command}", directory)
    report = lint(*arguments.split(), cwd=directory)
    assert report.status == is_faulty
    assert not report.skipped & {"fde-missing", "call-no-line", "cu-overlap", "line-gap"}
    return [finding for finding in report.findings if finding["severity"] != "note"]


@pytest.mark.parametrize("name", PACKAGINGS)
def test_the_fault_is_found_once(name, tmp_path):
    [finding] = build_and_get_findings(name, tmp_path / "bad", 1)
    assert (finding["rule"], finding["symbol"]) == ("fde-missing", "victim")
    assert finding["unit"].endswith("victim.c")
    assert finding["source"]["file"].endswith("victim.c") and finding["source"]["line"] in (3, 4, 5)
    assert build_and_get_findings(name, tmp_path / "good", 0) == []
