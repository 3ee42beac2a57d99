"""RISC-V-specific frames, and the RISC-V decoder against llvm-objdump."""

import re

import pytest
from harness import TESTDATA, lint, require_tools, run_shell
from machine_code import CFI_RULES, disassemble, dump_code

FRAMES = f"'{TESTDATA}/code/frames.cc'"
RV32 = "--target=riscv32-linux-gnu"
RV64 = "--target=riscv64-linux-gnu"
BUILDS = {
    "rv32": f"{RV32} -O2 -march=rv32gc",
    "rv32-O0": f"{RV32} -march=rv32gc",
    "rv32-uncompressed": f"{RV32} -O2 -march=rv32im -mabi=ilp32",
    "rv32-single": f"{RV32} -O2 -march=rv32imafc -mabi=ilp32f",
    "rv32-zcmp": f"{RV32} -Oz -march=rv32imac_zcb_zcmp -mabi=ilp32",
    "rv32-save-restore": f"{RV32} -Os -march=rv32gc -msave-restore",
    "rv32e-save-restore": f"{RV32} -Os -march=rv32ec -mabi=ilp32e -msave-restore",
    "rv64-zcmp": f"{RV64} -Oz -march=rv64imac_zcb_zcmp -mabi=lp64",
    "rv64-save-restore": f"{RV64} -Os -msave-restore",
    "rv64-bit-manipulation": f"{RV64} -O2 -march=rv64gcv_zba_zbb_zbs -fno-omit-frame-pointer",
}

# clang 22 puts the `ret` of an early exit after the jump to __riscv_restore_N, in that jump's row.
SHRINK_WRAPPED = {("cfi-wrong-between-calls", "t_alloca"), ("cfi-wrong-between-calls", "t_variable_array")}


def run_clang(options, directory):
    require_tools("clang++-22")
    run_shell(f"clang++-22 -fasynchronous-unwind-tables {options} -o out", directory)
    return directory / "out"


def get_rule_symbol_pairs(path, rules=CFI_RULES):
    return {(finding["rule"], finding["symbol"]) for finding in lint(rules, path).findings}


def is_verified(path):
    verified = lint(path).file["coverage"]["cfi_verified"]
    return verified["covered"] == verified["total"] > 0


@pytest.mark.parametrize("name", BUILDS)
def test_compiled_objects_are_verified(tmp_path, name):
    out = run_clang(f"{BUILDS[name]} -c {FRAMES}", tmp_path)
    if "save-restore" in name:
        assert get_rule_symbol_pairs(out) == SHRINK_WRAPPED
        assert lint("--select=cfi-undecided", out).findings == []
    else:
        assert get_rule_symbol_pairs(out) == set()
        assert is_verified(out)


@pytest.mark.parametrize("name", ["rv32-zcmp", "rv64-zcmp", "rv32-save-restore", "rv64-save-restore"])
def test_a_wrong_slot_in_a_pushed_frame_is_found(tmp_path, name):
    source = run_clang(f"{BUILDS[name]} -S {FRAMES}", tmp_path).read_text()
    (tmp_path / "bad.s").write_text(re.sub(r"(\.cfi_offset ra, )-\d+", r"\1-128", source))
    assert ("cfi-wrong-at-call",
            "t_many_registers") in get_rule_symbol_pairs(run_clang(f"{BUILDS[name]} -c bad.s", tmp_path))


def test_linked_save_restore_helpers_are_followed(tmp_path):
    require_tools("riscv64-linux-gnu-g++")
    out = run_clang(f"{BUILDS['rv64-save-restore']} -fuse-ld=lld {FRAMES}", tmp_path)
    assert "__riscv_save_" in run_shell("readelf -sW out", tmp_path)
    assert get_rule_symbol_pairs(out, "--select=cfi-*") == SHRINK_WRAPPED


def test_clang_omits_the_first_adjustment_of_a_probed_frame(tmp_path):
    out = run_clang(f"{RV64} -O2 -fstack-clash-protection -c {FRAMES}", tmp_path)
    assert get_rule_symbol_pairs(out) == {("cfi-wrong-at-call", "t_large")}


def make_function(name, body):
    return f".type {name}, @function\n{name}: .cfi_startproc\n{body}\n.cfi_endproc\n.size {name}, . - {name}\n"


def assemble_source(source, directory):
    (directory / "in.s").write_text(source)
    return run_clang(f"{RV64} -march=rv64gcv -c in.s", directory)


@pytest.mark.parametrize("is_declared", [True, False])
def test_outlined_code_returns_by_t0(tmp_path, is_declared):
    outlined = make_function("outlined", ".cfi_return_column t0\n" * is_declared + "addi a0, a0, 1; jr t0")
    out = assemble_source(make_function("caller", "call t0, outlined; ret") + outlined, tmp_path)
    assert get_rule_symbol_pairs(out) == (set() if is_declared else {("cfi-wrong-between-calls", "outlined")})
    assert is_verified(out) == is_declared


def test_function_may_copy_its_link_register_and_fall_through(tmp_path):
    source = make_function("copy", "mv t0, ra") + "nop\n" + make_function("rest", "li a0, -1; jr t0")
    assert get_rule_symbol_pairs(assemble_source(source, tmp_path)) == set()


def test_unreachable_return_is_verified_in_isolation(tmp_path):
    assert is_verified(assemble_source(make_function("f", "tail g; ret"), tmp_path))


def test_unknown_millicode_is_undecided(tmp_path):
    out = assemble_source(make_function("caller", "call t0, elsewhere; ret"), tmp_path)
    assert [finding["rule"] for finding in lint("--select=cfi-*", out).findings] == ["cfi-undecided"]


@pytest.mark.parametrize("offset", [-16, -24])
def test_floating_point_saves(tmp_path, offset):
    out = assemble_source(make_function("f", f"""
        addi sp, sp, -32; .cfi_def_cfa_offset 32
        sd ra, 24(sp); .cfi_offset ra, -8
        fsd fs11, 16(sp); .cfi_offset fs11, {offset}
        fmv.d fs11, fa0; call g; unimp"""), tmp_path)
    assert get_rule_symbol_pairs(out) == (set() if offset == -16 else {("cfi-wrong-save", "f")})


def test_vector_sized_frames_have_no_findings(tmp_path):
    (tmp_path / "v.cc").write_text("""
        void g();
        __rvv_int32m2_t f(__rvv_int32m2_t a, __rvv_int32m1_t b, __rvv_int32m1_t *p) { g(); *p = b; return a; }""")
    out = run_clang(f"{RV64} -O2 -march=rv64gcv_zba -c v.cc", tmp_path)
    assert any("vlenb" in instruction.operands for instruction in disassemble(out))
    assert get_rule_symbol_pairs(out) == set()


WRITES_NOTHING = re.compile(r"f?s[bhwd]$|b(eq|ne|lt|ge|gt|le)|j$|jr$|ret|fence|nop|fs(rm|flags|csr)|csrw")


def compare_with_objdump(library):
    """Compare the length, stack effect and destination of each instruction that falls through."""
    code = list(disassemble(library, "-j .text"))
    states = {address: dict(fact.split("=") for fact in facts)
              for address, facts in dump_code("states", library).items()}
    calls = dump_code("calls", library)
    assert {address for address in states if code[0].address <= address} <= {each.address for each in code}
    addi_count, file_header = 0, run_shell(f"llvm-objdump-22 -f '{library}'", ".")
    for each, following in zip(code, code[1:]):
        before, after = states.get(each.address), states.get(following.address)
        if before is None:
            continue
        assert (each.address in calls) == (each.mnemonic in ("jal", "jalr")), each
        if each.address in calls:
            assert each.mnemonic == "jalr" or calls[each.address][0] == each.operands.split()[0][2:], each
        if after is None or each.address in calls or WRITES_NOTHING.match(each.mnemonic):
            continue
        destination, *inputs = each.operands.split(", ")
        if each.mnemonic == "addi" and inputs[0] in before and destination in after and inputs[1] != "0x0":
            assert int(after[destination]) == int(before[inputs[0]]) + int(inputs[1], 16), each
            addi_count += 1
        elif each.mnemonic not in ("ld" if "elf64" in file_header else "lw", "fld", "mv", "fmv.d", "add", "sub"):
            assert destination not in after, each
    return len(states), addi_count


def test_decoder_agrees_with_objdump():
    library = "/usr/riscv64-linux-gnu/lib/libstdc++.so.6"
    require_tools(library)
    instruction_count, addi_count = compare_with_objdump(library)
    assert instruction_count > 100_000 and addi_count > 5000


@pytest.mark.parametrize("name", ["rv32", "rv32-O0", "rv32-uncompressed", "rv32-single"])
def test_decoder_agrees_with_objdump_in_32_bits(tmp_path, name):
    out = run_clang(f"{BUILDS[name]} -fPIC -shared -Wl,-Bsymbolic -nostdlib -fuse-ld=lld {FRAMES}", tmp_path)
    instruction_count, addi_count = compare_with_objdump(out)
    assert instruction_count > 500 and addi_count > 20
