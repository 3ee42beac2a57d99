"""Valid assembler and linker output that resembles a defect, each paired with the real defect."""

import json
import re

import pytest
from dwarf_builder import DW, get_code_range, make_pc_attributes
from harness import lint, require_tools, run_shell
from corruption import expect_finding, expect_no_findings

ARM = "arm-linux-gnueabihf-gcc"
ASSEMBLY = ("data2", 0x8001)


def make_function(name, body, size=None):
    return (f".globl {name}\n.type {name}, %function\n{name}:\n.cfi_startproc\n{body}\n.cfi_endproc\n"
            f".size {name}, {size or '.-' + name}\n")


def build_sources(directory, command, **sources):
    """Run `command` on `sources` and return the output path. The keyword a_s names the file a.s."""
    for name, text in sources.items():
        (directory / name.replace("_", ".")).write_text(text + "\n")
    run_shell(f"{command} -o out", directory)
    return directory / "out"


def get_rules_above_note(report):
    return {finding["rule"] for finding in report.findings if finding["severity"] != "note"}


def get_excused_rules(report):
    return {excuse["rule"] for excuse in report.file["excused"]}


@pytest.mark.parametrize("options", ["-c -gdwarf-2", "-c -gdwarf-5", "-g -shared -nostdlib -Wl,--build-id"])
def test_thumb_bit_in_a_die(tmp_path, options):
    require_tools(ARM)
    source = ".syntax unified\n.thumb\n" + make_function("one", "nop\nbx lr") + make_function("two", "nop\nbx lr")
    report = lint("--ignore=fde-*,frame-*", build_sources(tmp_path, f"{ARM} {options} a.s", a_s=source))
    assert get_rules_above_note(report) == set() and "range-invalid" in get_excused_rules(report)


def test_thumb_function_that_is_too_long_ends_at_an_offset(tmp_path):
    require_tools(ARM)
    source = ".syntax unified\n.thumb\n" + make_function("one", "nop\nbx lr", size=12)
    [finding] = lint(build_sources(tmp_path, f"{ARM} -g -c a.s", a_s=source)).get_findings("range-invalid")
    assert ".text+0x0...text+0xc " in finding["message"]


@pytest.mark.parametrize("padding", [0, 2, 200])
def test_die_of_an_overridden_alias(tmp_path, padding):
    generic = make_function("generic", "nop\n" * padding + "ret") + ".weak pick\n.set pick, generic"
    override = make_function("pick", "nop\nnop\nret")
    report = lint(build_sources(tmp_path, "gcc -g -shared -nostdlib a.s b.s", a_s=generic, b_s=override))
    range_rules = {"cu-misses-function", "aranges-mismatch", "range-invalid", "symbol-mismatch"}
    assert not get_rules_above_note(report) & range_rules
    assert get_excused_rules(report) & {"cu-misses-function", "range-invalid"}


def test_assembled_function_without_rows(tmp_path):
    source = ('.section .text.a, "ax"\n' + make_function("bare", "ret") +
              '.section .text.b, "ax"\n.file 1 "a.ml"\n' + make_function("lined", ".loc 1 3\nret"))
    report = lint(build_sources(tmp_path, "gcc -c a.s", a_s=source))
    assert report.errors == [] and {"cu-misses-function", "aranges-mismatch"} <= get_excused_rules(report)


@expect_finding("cu-misses-function", "victim", also=["aranges-mismatch"])
def test_assembled_function_with_rows_outside_its_unit(lib):
    lib.b.root.attributes["language"] = ASSEMBLY
    lib.b.set_ranges(get_code_range("last"))
    lib.b.aranges = [get_code_range("last")]


@expect_finding("cu-misses-function", "victim", also=["aranges-mismatch", "call-no-line", "line-gap"])
def test_compiled_function_outside_its_unit_that_another_lists(lib):
    lib.a.root.add("subprogram", name="victim", **make_pc_attributes(*get_code_range("victim")))


@expect_no_findings()
def test_nonstandard_llvm_forms(lib):
    lib.a.root.add("variant", discr_value=("block", ".quad 1, 0"))
    lib.a.root.add("member", name="late", data_bit_offset=("exprloc", f".byte {DW['OP_lit13']}"))


@expect_finding("die-bad-attribute")
def test_discriminant_as_a_flag(lib):
    lib.a.root.add("variant", discr_value=("flag_present", ""))


@pytest.mark.parametrize("tail, is_valid", [("0, 0, 0", True), ("0, 0, 0, 0, 0, 0, 0", True), ("0, 9, 0", False)])
def test_padding_after_the_call_site_table(tmp_path, tail, is_valid):
    require_tools("g++")
    source = "struct G { ~G(); }; void t(); void f() { G g; t(); }"
    text = build_sources(tmp_path, "g++ -O1 -fPIC -S a.cc", a_cc=source).read_text()
    padded = re.sub(r"^(?=\.LLSDACSE\d+:)", f".byte {tail}\n", text, count=1, flags=re.M)
    assert padded != text
    assert ("lsda-invalid" not in lint(build_sources(tmp_path, "g++ -shared b.s", b_s=padded)).rules) == is_valid


@pytest.mark.parametrize("options", ["-gsplit-dwarf", "-gpubnames", "-gdwarf-4 -ggnu-pubnames"])
def test_pubnames_with_type_units(tmp_path, options):
    require_tools("g++")
    source = "namespace n { enum kind { STREAM = 1, PACKET }; }\nn::kind k = n::PACKET;\nint main() { return k; }"
    path = build_sources(tmp_path, f"g++ -g {options} -fdebug-types-section a.cc", a_cc=source)
    assert "index-mismatch" not in lint(path).rules
    path.write_bytes(path.read_bytes().replace(b"n::STREAM", b"n::STRAYS"))
    assert "index-mismatch" in lint(path).rules


def test_dynsym_whose_strings_were_discarded(tmp_path):
    script = """SECTIONS { . = 0x100000; .text : { *(.text*) } .dynsym : { *(.dynsym) }
                /DISCARD/ : { *(.dynstr .dynamic .interp .gnu.hash .hash) } }"""
    path = build_sources(tmp_path, "gcc -g -fPIE -c a.c && ld -pie --no-dynamic-linker -T a.ld a.o",
                         a_c="void _start(void) { for (;;); }", a_ld=script)
    assert ".dynsym" in run_shell("readelf -SW out 2>&1", tmp_path)
    assert lint(path).file["coverage"]["debug_info"]["covered"] == 1


@pytest.mark.parametrize("mode", ["-marm", "-mthumb"])
def test_big_endian_arm_object_names_its_callee(tmp_path, mode):
    require_tools(ARM)
    source = "int g(int); int f(int x) { return g(x) + 1; }"
    text = build_sources(tmp_path, f"{ARM} -mbig-endian {mode} -funwind-tables -g -O2 -S a.c", a_c=source).read_text()
    assert get_rules_above_note(lint(build_sources(tmp_path, f"{ARM} -mbig-endian -c b.s", b_s=text))) == set()
    no_lines = f'.syntax unified\n.{mode[2:]}\n.file 1 "a.c"\n'
    no_lines += make_function("f", "push {r4, lr}\nbl g\n.loc 1 1\npop {r4, pc}")
    [finding] = lint(build_sources(tmp_path, f"{ARM} -mbig-endian -c c.s", c_s=no_lines)).get_findings("call-no-line")
    assert "the call to g " in finding["message"]


def test_short_branch_to_another_file(tmp_path):
    require_tools(ARM)
    source = ".syntax unified\n.thumb\n" + make_function("f", "nop\nb.n elsewhere")
    report = lint(build_sources(tmp_path, f"{ARM} -g -c a.s", a_s=source))
    assert "R_ARM_THM_JUMP11" in run_shell("readelf -rW out", tmp_path)
    assert not [skip for skip in report.file["skipped"] if "relocation" in skip["reason"]]


@pytest.mark.parametrize("prefix, is_valid", [("_ZThn8_", True), ("_Z", False)])
def test_copies_of_a_group_in_different_orders(tmp_path, prefix, is_valid):
    def make_group_copy(name, sizes):
        text = f'.file 1 "{name}.cc"\n.section .text.group, "axG", @progbits, group, comdat\n'
        for size in sizes:
            symbol = f"{prefix}N1S2f{size}Ev"
            text += f".weak {symbol}\n.type {symbol}, @function\n{symbol}:\n.L{size}: .loc 1 {size}\n"
            text += "nop\n" * size + f"ret\n.L{size}_end:\n.size {symbol}, .-{symbol}\n"
        ranges = "".join(f".quad .L{size}, .L{size}_end\n" for size in sizes)
        return text + f"""
            .section .debug_abbrev
            .Labbrev: .uleb128 1, {DW["TAG_compile_unit"]}, 0, {DW["AT_stmt_list"]}, {DW["FORM_sec_offset"]}
            .uleb128 {DW["AT_ranges"]}, {DW["FORM_sec_offset"]}, 0, 0, 0
            .section .debug_info
            .long 16; .short 4; .long .Labbrev; .byte 8, 1; .long .Llines, .Lranges
            .section .debug_ranges
            .Lranges: {ranges} .quad 0, 0
            .section .debug_line
            .Llines:"""
    report = lint(build_sources(tmp_path, "gcc -shared -nostdlib a.s b.s", a_s=make_group_copy("a", [3, 8]),
                                b_s=make_group_copy("b", [8, 3])))
    assert ("cu-overlap" in get_excused_rules(report), "cu-overlap" in report.rules) == (is_valid, not is_valid)


def build_unsorted(directory, names):
    """Each unit has cold code, which the linker puts before the other code of all units."""
    sources = {f"{n}_c": f"int {n}(int x) {{ return x; }} __attribute__((cold)) int {n}2(int x) {{ return -x; }}"
               for n in names}
    return build_sources(directory, "gcc -g -O2 -fPIC -shared " + " ".join(f"{n}.c" for n in names), **sources)


@pytest.mark.parametrize("rule, finding_count", [("cu-unsorted", 3), ("aranges-unsorted", 4)])
def test_unsorted_entries_give_one_note_unless_the_rule_is_named(tmp_path, rule, finding_count):
    path = build_unsorted(tmp_path, "abcd")
    for options in [], ["--select=*-unsorted"]:
        [note] = lint(*options, path).get_findings(rule)
        assert note["message"].startswith(f"{finding_count} ")
    for option in "--select", "--enable", "--warning", "--error":
        assert len(lint(option, rule, path).get_findings(rule)) == finding_count
    [rebuilt] = lint(build_unsorted(tmp_path, "edcba")).get_findings(rule)
    assert rebuilt["fingerprint"] == note["fingerprint"]


@pytest.mark.parametrize("file, is_in_baseline", [("out", True), ("other", False)])
def test_per_unit_baseline_entries_match_the_summary_note(tmp_path, file, is_in_baseline):
    path, baseline = build_unsorted(tmp_path, "abcd"), tmp_path / "baseline.json"
    entries = [{"file": file, "rule": "cu-unsorted", "name": f"{name}.c", "count": 1} for name in "cd"]
    baseline.write_text(json.dumps({"version": 1, "findings": entries}))
    report = lint("--baseline", baseline, path)
    assert ("cu-unsorted" not in report.rules) == is_in_baseline and "aranges-unsorted" in report.rules
    assert report.json["baseline"]["gone"] == 0
