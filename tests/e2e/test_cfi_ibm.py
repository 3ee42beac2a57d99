"""CFI specific to s390x and big-endian ppc64."""

import pytest
from harness import lint, require_tools, run_shell
from machine_code import CFI_RULES


def lint_s390x_function(directory, body):
    require_tools("s390x-linux-gnu-gcc")
    (directory / "f.s").write_text(f".type f, @function; f: .cfi_startproc; {body}; .cfi_endproc; .size f, . - f\n")
    run_shell("s390x-linux-gnu-gcc -shared -nostdlib f.s -o out", directory)
    return lint(CFI_RULES, directory / "out").findings


@pytest.mark.parametrize("rule, is_correct", [
    (".cfi_offset 15, -40", True),
    (".cfi_val_offset 15, -160", True),
    (".cfi_offset 15, -48", False),
    (".cfi_val_offset 15, 0", False),
    ("", False),
])
def test_s390x_needs_a_rule_for_the_stack_pointer(tmp_path, rule, is_correct):
    """On s390x the CFA is not the caller's stack pointer, so r15 needs its own rule."""
    findings = lint_s390x_function(tmp_path, f"""stmg %r14, %r15, 112(%r15); .cfi_offset 14, -48; {rule}
        aghi %r15, -160; .cfi_def_cfa_offset 320; basr %r14, %r2
        lmg %r14, %r15, 272(%r15); .cfi_def_cfa_offset 160; br %r14""")
    assert [each["rule"] for each in findings] == ([] if is_correct else ["cfi-wrong-save"])


def test_s390x_fifth_argument_may_be_in_the_save_slot_of_r6(tmp_path):
    require_tools("s390x-linux-gnu-gcc")
    (tmp_path / "f.c").write_text("""void g(void);
        void f(long a, long b, long c, long d, long e) { __asm__ volatile("" ::: "r6"); g(); g(); }""")
    assert "DW_OP_fbreg: -112" in run_shell("s390x-linux-gnu-gcc -g -O2 -shared -fPIC f.c -o out && readelf -wo out",
                                            tmp_path)
    assert lint("--select=location-*", tmp_path / "out").findings == []


@pytest.mark.parametrize("abi", ["elfv1", "elfv2"])
def test_big_endian_ppc64(tmp_path, abi):
    compiler = f"powerpc64le-linux-gnu-gcc -mbig-endian -mabi={abi}"
    require_tools(compiler.split()[0])
    (tmp_path / "f.c").write_text("""long g(long); void use(char *);
        long saves(long a, long b) { return g(a) + g(b) + a; }
        double floats(double a) { return g(1) * a; }
        void large(void) { char bytes[100000]; use(bytes); }
        void dynamic(long n) { char bytes[n]; use(bytes); }""")
    run_shell(f"""{compiler} -O2 -fPIC -S f.c && sed 's/cfi_offset 65, 16/cfi_offset 65, 8/' f.s > bad.s
        {compiler} -shared -nostdlib f.s -o good && {compiler} -shared -nostdlib bad.s -o bad""", tmp_path)
    good = lint(CFI_RULES, tmp_path / "good")
    verified = good.file["coverage"]["cfi_verified"]
    assert good.findings == [] and verified["covered"] == verified["total"] >= 4  # the linker adds stubs
    assert len(lint(CFI_RULES, tmp_path / "bad").errors) == 4


@pytest.mark.parametrize("number, error_count", [(1, 0), (20, 1)], ids=["exit", "getpid"])
def test_ppc64_exit_syscall_does_not_fall_through(tmp_path, number, error_count):
    require_tools("powerpc64le-linux-gnu-gcc")
    (tmp_path / "f.s").write_text(f"""
        .abiversion 2; .type f, @function
    f:  .cfi_startproc
        cmpdi 3, 0; beq 1f
        .cfi_endproc
        mtctr 3; bctrl
        li 0, {number}; sc; nop
    1:  .cfi_startproc
        mflr 0; std 0, 16(1); stdu 1, -32(1); .cfi_def_cfa_offset 32; .cfi_offset lr, 16
        bl g; nop
        ld 0, 48(1); addi 1, 1, 32; .cfi_def_cfa_offset 0
        mtlr 0; .cfi_restore lr
        blr
        .cfi_endproc; .size f, . - f
    """)
    run_shell("powerpc64le-linux-gnu-gcc -c f.s", tmp_path)
    assert len(lint(CFI_RULES, tmp_path / "f.o").errors) == error_count
