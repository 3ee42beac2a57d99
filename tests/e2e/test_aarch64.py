"""AArch64-specific CFI: signed return addresses, scalable frames and shadow call stacks."""

import pytest
from harness import lint, require_tools, run_shell
from machine_code import CFI_RULES

CLANG = "clang-22 --target=aarch64-linux-gnu"
FRAME = """stp x29, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8
           {}
           ldp x29, x30, [sp], #16; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30"""
CALL = FRAME.format("blr x0")
TOGGLE, TOGGLE_PC = ".cfi_negate_ra_state", ".cfi_negate_ra_state_with_pc"


def lint_function(directory, body):
    require_tools("clang-22")
    (directory / "f.s").write_text(
        f".type f, %function\nf: .cfi_startproc\n{body}\nret\n.cfi_endproc\n.size f, . - f\n")
    run_shell(f"{CLANG} -march=armv9.5-a+pauth-lr+sve2 -g -c f.s", directory)
    return lint(CFI_RULES, directory / "f.o")


def assert_verified(report, count=1):
    assert report.findings == []
    assert report.file["coverage"]["cfi_verified"] == {"covered": count, "total": count}


def make_scalable_frame(cfa_units=8, d8_units=8):
    """Return a frame with one SVE vector, whose CFI offsets the CFA by `cfa_units` * VG and d8 by `d8_units` * VG."""
    return FRAME.format(f"""addvl sp, sp, #-1
        .cfi_escape 0x0f, 8, 0x8f, 16, 0x92, 46, 0, {0x30 + cfa_units}, 0x1e, 0x22
        str z8, [sp]
        .cfi_escape 0x10, 72, 8, 0x92, 46, 0, {0x30 + d8_units}, 0x1e, 0x1c, 0x40, 0x1c
        mov z8.s, #1; blr x0; ldr z8, [sp]; .cfi_restore d8
        addvl sp, sp, #1; .cfi_def_cfa sp, 16""")


@pytest.mark.parametrize("body", [
    f"paciasp; {TOGGLE}; {CALL}; autiasp; {TOGGLE}",
    f"paciaz; {TOGGLE}; {CALL}; xpaclri; {TOGGLE}",
    f".cfi_b_key_frame; pacibsp; {TOGGLE}; {CALL}; autibsp; {TOGGLE}",
    f".cfi_b_key_frame; pacib x30, sp; {TOGGLE}; {CALL}; xpaci x30; {TOGGLE}",
    f".cfi_sections .debug_frame; pacibsp; {TOGGLE}; {CALL}; autibsp; {TOGGLE}",
    f"mov x17, x30; pacia1716; mov x30, x17; {TOGGLE}; {CALL}; mov x17, x30; autia1716; mov x30, x17; {TOGGLE}",
    f"{TOGGLE_PC}; 1: paciasppc; {CALL}; {TOGGLE_PC}; autiasppc 1b",
    f".cfi_b_key_frame; {TOGGLE_PC}; pacibsppc; {CALL}; {TOGGLE_PC}; autibsppcr x1",
    f"pacm; {TOGGLE_PC}; paciasp; {CALL}; pacm; {TOGGLE_PC}; autiasp",
    f"paciasp; .cfi_escape 0x2b, 1, 0; {CALL}; autiasp; .cfi_escape 0x2b, 0, 0",
    f"1: paciasppc; .cfi_escape 0x2b, 2, 0x7f; {CALL}; autiasppc 1b; .cfi_escape 0x2b, 0, 0",
    f"str x30, [x18], #8; {CALL}; ldr x30, [x18, #-8]!",
    make_scalable_frame(),
], ids=lambda body: body[:40])
def test_correct_rows_are_verified(tmp_path, body):
    assert_verified(lint_function(tmp_path, body))


@pytest.mark.parametrize("body, message", [
    (f"pacibsp; {TOGGLE}; {CALL}; autibsp; {TOGGLE}", "signed with key B, but the CFI says key A"),
    (f".cfi_b_key_frame; paciasp; {TOGGLE}; {CALL}; autiasp; {TOGGLE}", "signed with key A, but the CFI says key B"),
    (f"1: paciasppc; {CALL}; autiasppc 1b", "is signed, but the CFI says it is not"),
    (f"pacm; paciasp; {TOGGLE}; {CALL}; pacm; autiasp; {TOGGLE}", "signed with the PC, but the CFI says without"),
    (f"{TOGGLE_PC}; paciasp; {CALL}; {TOGGLE_PC}; autiasp", "signed without the PC, but the CFI says with it"),
    (f".cfi_escape 0x2b, 2, 0; {CALL}", "is not signed, but the CFI says it is"),
    (f".cfi_escape 0x2b, 3, 0; {CALL}", "unknown state"),
    ("str x30, [x18], #8; blr x0; ldr x30, [x18, #-8]!", "the return address is"),
    (make_scalable_frame(cfa_units=16), "the CFA is sp+16+8*VG"),
    (make_scalable_frame(d8_units=16), "d8 is at CFA-16-8*VG"),
    (FRAME.format("addvl sp, sp, #-2; blr x0; addvl sp, sp, #2"), "the CFA is sp+16+16*VG, but the CFI says sp+16"),
], ids=lambda text: text[:40])
def test_wrong_rows_are_errors(tmp_path, body, message):
    report = lint_function(tmp_path, body)
    assert report.status == 1 and message in report.findings[0]["message"], report.findings


@pytest.mark.parametrize("compiler", [
    "aarch64-linux-gnu-gcc -mbranch-protection=pac-ret+b-key",
    "aarch64-linux-gnu-gcc -fsanitize=shadow-call-stack -ffixed-x18",
    f"{CLANG} -march=armv9-a -mbranch-protection=pac-ret+b-key+pc",
    f"{CLANG} -march=armv9-a+pauth-lr -mbranch-protection=standard -fomit-frame-pointer",
    f"{CLANG} -march=armv9-a -fsanitize=shadow-call-stack -ffixed-x18",
])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_compiled_code_is_verified(tmp_path, compiler, level):
    require_tools(compiler.split()[0])
    (tmp_path / "f.c").write_text("""void use(void *);
        #ifdef __ARM_FEATURE_SVE
        #include <arm_sve.h>
        #else
        typedef int svint32_t;
        #define svdup_s32(x) x
        #endif
        int local(int x) { svint32_t a = svdup_s32(x); use(&a); return x + 1; }
        svint32_t saves(svint32_t a) { use(0); return a; }
        int early(int x) { if (x) return 3; use(0); return 1; }""")
    run_shell(f"{compiler} {level} -g -c f.c", tmp_path)
    assert_verified(lint(CFI_RULES, tmp_path / "f.o"), 3)
