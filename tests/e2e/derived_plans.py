"""The unwind plans that dwlint derives from code, and their comparison with the compiler's rows.

A row maps "cfa" and register names to rules, in the notation of tests/unit/arch/dump_code.c.
"""

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass

from harness import require_tools, run_shell
from machine_code import dump_code, run_dump_code

UNWIND_SECTIONS = ".eh_frame .eh_frame_hdr .debug_frame .sframe .ARM.exidx .ARM.extab .gcc_except_table".split()
REGISTER_PLUS_OFFSET = re.compile(r"(\w+)([-+]\d+)")
ARM_D0_COLUMN = 256  # clang's numbering; gcc uses the columns of the single-precision registers


@dataclass
class DerivedPlans:
    register_names: dict  # by DWARF column
    return_address: str
    callee_saved: list
    regions: list  # (address range, whether its plan is complete)
    rows: list  # (address, row), sorted; the row of a gap is empty


@dataclass
class Mismatch:
    function_start: int
    call_address: int
    name: str  # "cfa" or a register
    expected: str | None
    actual: str | None


def derive_plans(path):
    text = run_dump_code("plans", path)
    (_, *columns), (_, return_address, *callee_saved), *lines = map(str.split, text.splitlines())
    names = {int(column): name for name, column in (pair.split("=") for pair in columns)}
    plans = DerivedPlans(names, return_address, callee_saved, [], [])
    for first, *fields in lines:
        if first == "region":
            code = range(int(fields[0], 16), int(fields[1], 16))
            plans.regions.append((code, fields[2] == "complete"))
        else:
            plans.rows.append((int(first, 16), dict(field.split("=") for field in fields if field != "gap")))
    return plans


def find_row(rows, address):
    index = bisect_right(rows, address, key=lambda row: row[0])
    return rows[index - 1][1] if index else {}


def strip_unwind_tables(path, target):
    require_tools("llvm-objcopy-22")
    options = " ".join(f"--remove-section={name}" for name in UNWIND_SECTIONS)
    run_shell(f"llvm-objcopy-22 {options} '{path}' '{target}'", ".")


def translate_register(name, plans):
    """Convert a register name of readelf to that of dwlint."""
    if name in ("ra", "CFA"):
        return plans.return_address if name == "ra" else "cfa"
    if match := re.fullmatch(r"([rv])(\d+)", name):
        column = int(match[2]) + 64 * (match[1] == "v")
        return f"d{column - ARM_D0_COLUMN}" if column >= ARM_D0_COLUMN else plans.register_names.get(column, name)
    return name


def read_expressions(path, plans):
    """Map (FDE start, name) to the rule of an expression that loads from a register plus an offset."""
    expressions, start = {}, None
    pattern = (r"FDE cie=\w+ pc=(\w+)|DW_CFA_(?:def_cfa_expression|expression: (r\d+) \(\w+\)) "
               r"\(DW_OP_breg(\d+) \(\w+\): (-?\d+)(; DW_OP_deref)?\)")
    for pc, saved, base, offset, load in re.findall(pattern, run_shell(f"readelf -wN -wf '{path}'", ".")):
        if pc:
            start = int(pc, 16)
        elif bool(saved) != bool(load):
            rule = f"[{plans.register_names[int(base)]}{int(offset):+}]" + "+0" * bool(load)
            expressions[start, translate_register(saved or "CFA", plans)] = rule
    return expressions


def translate_rule(rule, name, plans):
    """Convert a rule of readelf for `name`. Return None if the register keeps its value."""
    if rule in ("u", "s"):
        return None
    if match := REGISTER_PLUS_OFFSET.fullmatch(rule):
        if name == "cfa":
            return translate_register(match[1], plans) + match[2]
        return f"[cfa{match[2]}]" if match[1] == "c" else f"cfa{match[2]}"
    register = translate_register(rule, plans)
    return None if register == name else f"{register}+0"


def read_compiler_rows(path, plans):
    """Yield (address range, rows) for each FDE."""
    text = re.sub(r" \(\w+\)", "", run_shell(f"readelf -wN --debug-dump=frames-interp '{path}'", "."))
    expressions = read_expressions(path, plans) if " exp " in text else {}
    initial_tables = {}
    for entry in text.split("\n\n"):
        header, *table = entry.strip().splitlines() or [""]
        if match := re.match(r"(\w+) \w+ \w+ CIE", header):
            initial_tables[match[1]] = table
        elif match := re.search(r"FDE cie=(\w+) pc=(\w+)\.\.(\w+)", header):
            code = range(int(match[2], 16), int(match[3], 16))
            (_, *names), *rows = map(str.split, table or initial_tables[match[1]])
            names = [translate_register(name, plans) for name in names]
            yield code, [(max(int(address, 16), code.start),
                          {name: expressions.get((code.start, name), rule) if rule == "exp"
                           else translate_rule(rule, name, plans) for name, rule in zip(names, rules)})
                         for address, *rules in rows]


def is_same_location(name, expected, actual, reference, state):
    """Compare two rules for `name`. `reference` is the rule that is derived with the exception edges, and
    `state` maps a register to its offset from the CFA, or to "entry"."""
    if expected == actual:
        return True
    if name == "cfa":
        matches = [REGISTER_PLUS_OFFSET.fullmatch(rule or "") for rule in (expected, actual)]
        return all(match and state.get(match[1]) == str(-int(match[2])) for match in matches)
    # A register that is stored but not modified, as by s390x's stmg, needs no rule.
    return state.get(name) == "entry" and (actual is None or (expected is None and actual == reference))


def compare_plans(original, analyzed):
    """Compare the plans derived from `analyzed` with the rows of `original` at each call.

    The states of `original`, whose landing pads have their exception edges, relate different base registers.
    Return the number of FDEs that contain a call, and the first Mismatch of each FDE that has one.
    """
    plans, states = derive_plans(analyzed), dump_code("states", original)
    reference_rows = plans.rows if analyzed == original else derive_plans(original).rows
    calls = sorted(dump_code("calls", original))
    names = ["cfa", plans.return_address, *plans.callee_saved]
    function_count, mismatches = 0, []
    for code, rows in read_compiler_rows(original, plans):
        addresses = calls[bisect_left(calls, code.start):bisect_left(calls, code.stop)]
        function_count += bool(addresses)
        for address in addresses:
            expected, actual = find_row(rows, address), find_row(plans.rows, address)
            reference = find_row(reference_rows, address)
            state = dict(fact.split("=") for fact in states.get(address, ()))
            if wrong := [name for name in names
                         if not is_same_location(name, expected.get(name), actual.get(name), reference.get(name),
                                                 state)]:
                mismatches.append(Mismatch(code.start, address, wrong[0], expected.get(wrong[0]), actual.get(wrong[0])))
                break
    return function_count, mismatches
