"""--format html, as a user sees it in Chromium."""

import os
import re
import shutil
import subprocess

import pytest
from browser import Browser
from cores import build_program, dump_core
from dwarf_builder import Library
from harness import TESTDATA, get_symbol_range, require_tools, run_dwlint, run_shell
from libraries import build_library
from test_profile_files import build_program as build_sampled_program

HOSTILE_NAME = (b"</script><img src=x onerror=document.title=1>{{script}}<!--\"'&amp;"
                b"\n\x1b[31m\xe2\x80\xae\xff caf\xc3\xa9")
HOSTILE_NAME_SHOWN = ("</script><img src=x onerror=document.title=1>{{script}}<!--\"'&amp;"
                      "\\x0a\\x1b[31m\\xe2\\x80\\xae\ufffd caf\u00e9")


@pytest.fixture(scope="module")
def shared_browser():
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def browser(shared_browser):
    yield shared_browser
    assert shared_browser.take_console_errors() == []


@pytest.fixture
def open_report(browser, tmp_path):
    def open_report(*arguments, status=1, fragment=""):
        result = run_dwlint("--format=html", "-o", tmp_path / "report.html", *arguments)
        assert result.returncode == status, result.stderr
        browser.open_page(tmp_path / "report.html", fragment)
        return tmp_path / "report.html"
    return open_report


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """dot_product has no FDE, and the CFI of trampoline is wrong at a call."""
    require_tools("gcc")
    directory = tmp_path_factory.mktemp("demo")
    run_shell(f"""cp '{TESTDATA}'/demo/* .
              gcc -g -O1 -Wl,--build-id -shared -fPIC dispatch.c kernel.S -o libdemo.so""", directory)
    return directory / "libdemo.so"


def get_defects(browser):
    return browser.run_script("return [...document.querySelectorAll('.defects')]"
                              ".map(button => `${button.closest('[data-lane]').dataset.lane}: ${button.innerText}`)")


def get_inspected(browser, lane):
    return browser.get_text(f".inspector [data-lane={lane}]")


def get_viewport(browser):
    return range(*(int(address, 16) for address in re.findall(r"0x\w+", browser.get_text(".viewport"))))


def go_to(browser, query):
    browser.run_script("document.querySelector('.toolbar input').select()")
    browser.focus_element(".toolbar input")
    browser.press_keys(query, browser.keys.ENTER)


def get_canvas_pixel(browser, lane):
    """Return the colour near the top of `lane`, at the horizontal centre of the map."""
    return browser.run_script("""
        const canvas = document.querySelector("canvas");
        const title = document.querySelector(`.lane-titles [data-lane=${arguments[0]}]`);
        const y = title.getBoundingClientRect().top - canvas.getBoundingClientRect().top + 4;
        return [...canvas.getContext("2d").getImageData(canvas.width / 2, y, 1, 1).data.slice(0, 3)]""", lane)


def test_healthy_file_has_no_cause_gap_or_overlap(browser, open_report, tmp_path):
    open_report(Library().build(tmp_path), status=0)
    assert browser.get_text("#verdict") == "✓ Passed"
    assert browser.get_text(".causes .empty") == "✓ No findings."
    assert browser.get_texts(".lane-titles > div")[1:6] == ["Findings 0", "Symbols 4", "Units 2", "Aranges 4",
                                                            "Lines 4"]
    assert get_defects(browser) == [] and browser.get_texts(".evidence, .metric .base") == []


def test_map_shows_overlap_of_units_and_gap_in_aranges(browser, open_report, tmp_path):
    library = Library()
    library.a.set_ranges((".Lfirst", ".Lvictim_end"))
    library.a.aranges[:] = [(".Lfirst", ".Lsecond_end")]
    library.b.aranges[:] = [(".Lvictim", ".Lvictim_end")]
    path = library.build(tmp_path)
    open_report(path)
    assert get_defects(browser) == ["units: 1 overlap", "aranges: 1 gap"]
    victim, last = get_symbol_range(path, "victim"), get_symbol_range(path, "last")
    browser.click_element(".defects.overlap")
    assert re.match(rf"▲ overlap {victim.start:#x}\.\.{victim.stop:#x} a\.c .* b\.c ", get_inspected(browser, "units"))
    browser.focus_element("canvas")
    browser.press_keys("g")
    assert get_inspected(browser, "aranges") == f"✕ gap {last.start:#x}..{last.stop:#x}"
    assert get_inspected(browser, "symbols").startswith("last ")


def test_click_in_list_shows_evidence_and_zooms_map(browser, open_report, demo):
    open_report(demo)
    assert browser.get_text("#verdict") == "✕ Failed"
    assert browser.get_texts(".cause .rule") == ["cfi-wrong-at-call", "fde-missing"]
    assert re.search(r"call .*<dispatch> CFA=rsp\+8 CFA=rsp\+32", browser.get_texts(".evidence .marked")[0])
    whole_viewport = get_viewport(browser)
    browser.click_element(".cause:last-child summary")
    browser.click_element(".cause:last-child a")
    assert browser.get_text(".evidence .function") == "dot_product"
    assert ".cfi_startproc" in browser.get_text(".evidence")
    assert get_symbol_range(demo, "dot_product").start in get_viewport(browser)
    assert len(get_viewport(browser)) < len(whole_viewport)
    browser.driver.back()
    browser.wait_until_idle()
    assert browser.get_text(".evidence .function") == "trampoline"


def test_map_is_drawn_and_responds_to_the_pointer(browser, open_report, demo):
    open_report(demo, fragment="#at=dot_product")
    address, viewport = get_symbol_range(demo, "dot_product").start + 1, get_viewport(browser)
    canvas = browser.find_element("canvas")
    width = canvas.size["width"]
    browser.create_actions().drag_and_drop_by_offset(canvas, width // 4, 0).perform()
    assert get_viewport(browser).start == pytest.approx(viewport.start - len(viewport) / 4, abs=1)
    viewport = get_viewport(browser)
    x = round((address + 0.5 - viewport.start) / len(viewport) * width - width / 2)
    browser.create_actions().move_to_element_with_offset(canvas, x, canvas.size["height"] // 2 - 16).click().perform()
    browser.wait_until_idle()
    assert browser.get_text(".evidence .function") == "dot_product"
    assert get_inspected(browser, "fdes").startswith("✕ gap") and get_viewport(browser) == viewport


def test_keyboard_reaches_evidence_through_map(browser, open_report, demo):
    open_report(demo)
    keys, whole_viewport = browser.keys, get_viewport(browser)
    browser.focus_element(".defects")
    browser.press_keys(keys.TAB, "+")
    assert len(get_viewport(browser)) == pytest.approx(len(whole_viewport) / 2, rel=0.2)
    browser.press_keys("0", keys.RIGHT, keys.ENTER)
    assert get_viewport(browser) == whole_viewport and browser.get_text(".evidence .function") == "dot_product"
    browser.press_keys(keys.DOWN, keys.RIGHT)
    assert get_inspected(browser, "symbols").startswith("trampoline ")
    browser.press_keys("/", "DOT_prod")
    assert browser.get_texts(".cause .rule") == ["fde-missing"]
    assert browser.get_text(".lane-titles [data-lane=findings]") == "Findings 1"


def test_dark_theme_follows_system_and_selection(browser, open_report, tmp_path):
    open_report(build_library(tmp_path / "lib.so", ["bare"]))
    assert min(get_canvas_pixel(browser, "units")) > 200
    try:
        browser.set_color_scheme("dark")
        browser.wait_until_idle()
        browser.wait_until_idle()
        assert 0 < max(get_canvas_pixel(browser, "units")) < 100
        browser.click_element("#theme [value=light]")
        assert min(get_canvas_pixel(browser, "units")) > 200
    finally:
        browser.set_color_scheme("light")


def test_addresses_above_53_bits_and_in_object_files(browser, open_report, demo, tmp_path):
    run_shell(f"""gcc -g -c '{demo.parent}/kernel.S' -o kernel.o
              ld -Ttext=0xffffffff81000001 -e dot_product --defsym dispatch=dot_product kernel.o -o kernel""", tmp_path)
    open_report(tmp_path / "kernel.o", tmp_path / "kernel", fragment="#file=0&at=.text%2B0x1")
    assert get_inspected(browser, "symbols") == "dot_product .text+0x0...text+0x4"
    assert get_inspected(browser, "findings") == "✕ fde-missing"
    browser.open_page(tmp_path / "report.html", "#file=1")
    go_to(browser, "0xffffffff81000002")
    assert get_inspected(browser, "symbols") == "dot_product 0xffffffff81000001..0xffffffff81000005"
    go_to(browser, "0xffffffff82000000")
    assert browser.get_text(".inspector").startswith("No address or symbol matches")


def test_directory_is_ranked_filtered_and_navigable(browser, open_report, tmp_path):
    for name, functions in [("a.so", []), ("b.so", ["one"]), ("c.so", ["two", "three", "four"])]:
        build_library(tmp_path / "build" / name, functions)
    (tmp_path / "build/code.s").unlink()
    (tmp_path / "build/d.so").write_bytes((tmp_path / "build/a.so").read_bytes()[:100])
    open_report(tmp_path / "build", status=2)
    assert browser.get_text("#verdict") == "▲ Not everything could be checked"
    assert "d.so" in browser.get_text(".notices li")
    assert browser.get_texts(".files .name b")[:2] == ["c.so", "b.so"]
    assert browser.get_text(".cause.error .totals") == "✕ 4 errors GNU as 2 files 8 bytes of code"
    browser.click_element("#severities [value=error]")
    assert browser.get_texts(".cause.error") == []
    browser.click_element("#severities [value=error]")
    browser.press_keys("/", "three")
    assert browser.get_texts(".files .name b") == ["c.so"]
    assert browser.get_text(".cause .totals").startswith("✕ 1 of 4 errors")
    browser.click_element(".cause a")
    assert browser.get_text("h1").endswith("c.so") and browser.get_text(".evidence .function") == "three"
    browser.click_element(".back")
    assert browser.run_script("return document.activeElement.matches('.cause a')")


def test_package_members_are_grouped(browser, open_report, demo, tmp_path):
    run_shell(f"gcc -g -c '{demo.parent}/dispatch.c' '{demo.parent}/kernel.S'; tar cf lib.tar dispatch.o kernel.o",
              tmp_path)
    open_report(tmp_path / "lib.tar")
    assert browser.get_texts(".files .package b") == ["lib.tar"]
    assert browser.get_texts(".files .member b") == ["kernel.o", "dispatch.o"]


def test_baselined_findings_are_only_counted(browser, open_report, demo, tmp_path):
    run_dwlint("--write-baseline", tmp_path / "baseline.json", demo)
    open_report("--baseline", tmp_path / "baseline.json", demo, status=0)
    assert browser.get_text(".title p") == "0 errors, 0 warnings, 0 notes; 2 in the baseline"
    assert browser.get_texts(".cause") == [] and get_defects(browser) == ["fdes: 1 gap"]


def test_hostile_names_stay_text(browser, open_report, tmp_path):
    path = build_library(tmp_path / "<img src=x onerror=document.title=1>.so", ["plain"])
    subprocess.run([b"objcopy", b"--redefine-sym", b"plain=" + HOSTILE_NAME, os.fsencode(path)], check=True)
    page = open_report(path, fragment="#finding=0")
    assert browser.get_text("h1") == str(path) and path.name in browser.driver.title
    assert browser.get_texts(".function") == [HOSTILE_NAME_SHOWN] * 2
    assert get_inspected(browser, "symbols").startswith(HOSTILE_NAME_SHOWN)
    browser.open_page(page, "#finding=__proto__&at=<img src=x>")
    assert browser.get_text(".inspector") == 'No address or symbol matches "<img src=x>".'
    assert browser.get_texts("img") == [] and "onerror" not in page.read_text()


def test_policy_allows_no_request_script_or_markup(browser, open_report, demo):
    page = open_report(demo)
    assert not re.search(r"https?:|\b(src|url)[=(]", page.read_text())
    outcomes = browser.driver.execute_async_script("""
        const getOutcome = async action => { try { await action(); return "allowed" } catch { return "blocked" } };
        Promise.all([() => fetch("data:,text"),
                     () => { document.createElement("p").innerHTML = "<b></b>" },
                     () => import("data:text/javascript,0")].map(getOutcome)).then(arguments[0])""")
    assert outcomes == ["blocked"] * 3
    assert any("Content Security Policy" in message for message in browser.take_console_errors())


def test_many_findings_give_a_small_page(browser, open_report, tmp_path):
    page = open_report(build_library(tmp_path / "lib.so", [f"bare{i}" for i in range(10_000)]))
    assert page.stat().st_size < 500_000
    assert len(browser.get_texts(".finding")) == 8 and browser.get_texts(".evidence .marked")
    browser.click_element(".cause .more")
    assert len(browser.get_texts(".finding")) == 58
    browser.press_keys("/", "bare9999")
    assert browser.get_text(".evidence .function") == "bare9999"
    assert "--show-code --at 0x" in browser.get_text(".evidence")


def test_core_shows_where_the_stack_breaks(browser, open_report, tmp_path):
    build_program("""gcc -g -O1 -fno-asynchronous-unwind-tables -c "$S/victim.c"
                  objcopy -R .debug_frame -R .rela.debug_frame victim.o
                  gcc -g "$S/main.c" victim.o -o app""", tmp_path)
    core = dump_core("./app", tmp_path)
    open_report("--select=core-*,fde-missing", core, shutil.copy(core, tmp_path / "second"))
    assert browser.get_text(".duplicates") == "1 other core with the same stack"
    assert "SIGSEGV" in browser.get_text(".core pre")
    assert "✕ broken ↻ repaired" in browser.get_text(".stack summary")
    boom, victim, remark, main = browser.get_texts(".stack tbody tr")[:4]
    assert "inlined into boom main.c:" in boom and victim.startswith("#1 victim victim.c:")
    assert remark.startswith("✕ The stack breaks here") and re.fullmatch("#2 main .* ↻ found from the code", main)
    browser.click_element(".stack .tags a[href*=finding]")
    assert browser.get_text("h1").endswith("/app") and browser.get_text(".evidence .function") == "victim"


def test_flame_graph_marks_repaired_frames(browser, open_report, tmp_path):
    program = build_sampled_program(tmp_path)
    subprocess.run([b"objcopy", b"--redefine-sym", b"healthy=" + HOSTILE_NAME, os.fsencode(program.path)], check=True)
    profile = program.create_profile("healthy", "healthy", "healthy", "undescribed").write(tmp_path / "perf.data")
    open_report(profile, program.path)
    assert browser.get_text(".profile .totals") == "4 samples ✕ 1 (25%) broken ↻ 1 (25%) repaired"
    assert browser.get_texts(".flame button") == ["all samples", "↻ _start", "↻ outer", HOSTILE_NAME_SHOWN,
                                                  "undescribed"]
    keys = browser.keys
    browser.focus_element(".flame button")
    browser.press_keys(keys.DOWN, keys.DOWN)
    assert browser.get_text(".flame-status") == "app outer: 4 samples (100%), 1 repaired"
    browser.press_keys(keys.DOWN, keys.RIGHT, keys.ENTER)
    assert browser.get_texts(".flame button")[3:] == ["undescribed"]
    browser.press_keys(keys.ESCAPE, "/", "undesc")
    assert len(browser.get_texts(".flame button")) == 5 and browser.get_texts(".flame .match") == ["undescribed"]
    browser.click_element(".breaks a")
    assert get_inspected(browser, "symbols").startswith("undescribed ")
    assert get_inspected(browser, "fdes").startswith("✕ gap")
