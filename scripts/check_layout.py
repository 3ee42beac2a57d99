#!/usr/bin/env python3
"""Usage: scripts/check_layout.py BUILD

Checks the layering of the code: includes go one way, the headers compile together, only `arch` tests
e_machine values, and the source files have no dependency cycle. BUILD is the directory of a finished build.
"""

import graphlib
import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Compilation:
    source: Path
    output: Path
    directory: Path
    flags: list[str]


def read_compilations(root: Path, build: Path) -> list[Compilation]:
    found = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        directory = Path(entry["directory"])
        source = (directory / entry["file"]).resolve()
        if source.is_relative_to(root / "src"):
            flags = [word for word in shlex.split(entry["command"]) if word.startswith(("-I", "-D", "-std"))]
            found.append(Compilation(source.relative_to(root), directory / entry["output"], directory, flags))
    return found


def list_source_files(root: Path, pattern: str) -> list[Path]:
    return sorted(path.relative_to(root) for top in ("include", "src") for path in (root / top).rglob(pattern))


def find_layer_violations(root: Path) -> Iterator[str]:
    layers = re.findall(r"^subdir\('(\w+)'\)", (root / "src/meson.build").read_text(), re.M)
    for path in list_source_files(root, "*.[ch]"):
        layer = path.parts[1]
        for name in re.findall(r'^#include "(.+)"', (root / path).read_text(), re.M):
            local_path = (root / path.parent / name).resolve()
            if local_path.exists():
                if local_path.relative_to(root).parts[1] != layer:
                    yield f"{path} includes {name}, which is private to another layer"
            elif layers.index(name.split("/")[0]) > layers.index(layer):
                yield f"{path} includes {name}, which belongs to a higher layer"


def find_header_conflicts(root: Path, sample: Compilation) -> Iterator[str]:
    text = "".join(f'#include "{root / path}"\n' for path in list_source_files(root, "*.h"))
    result = subprocess.run(["cc", "-fsyntax-only", "-Werror", *sample.flags, "-xc", "-"],
                            input=text, cwd=sample.directory, capture_output=True, text=True)
    if result.returncode:
        yield "the headers do not compile together:\n" + result.stderr


def find_duplicate_types(root: Path) -> Iterator[str]:
    """A type name declared in a header must be unique. Types local to source files may share a name."""
    definitions = defaultdict(list)
    for path in list_source_files(root, "*.[ch]"):
        for name in re.findall(r"^(?:}|typedef VEC\(.*\)) (\w+);", (root / path).read_text(), re.M):
            definitions[name].append(path)
    for name, paths in definitions.items():
        if len(paths) > 1 and any(path.suffix == ".h" for path in paths):
            yield f"type {name} is defined in both {' and '.join(map(str, paths))}"


def find_architecture_tests(root: Path) -> Iterator[str]:
    for path in list_source_files(root, "*.[ch]"):
        if path.parts[1] != "arch" and (found := re.search(r"\bEM_[A-Z0-9]\w*", (root / path).read_text())):
            yield f"{path} tests for {found[0]}; move that property into the Arch descriptor"


def build_dependency_graph(compiled: list[Compilation]) -> dict[Path, dict[Path, str]]:
    """Map each source file to the files whose symbols it references, with one such symbol for each."""
    defining_files, references = {}, []
    for unit in compiled:
        for line in subprocess.check_output(["nm", "-gP", unit.output], text=True).splitlines():
            name, kind, *_ = line.split()
            if kind == "U":
                references.append((unit.source, name))
            else:
                defining_files[name] = unit.source
    graph: dict[Path, dict[Path, str]] = defaultdict(dict)
    for user, name in references:
        if name in defining_files:
            graph[user][defining_files[name]] = name
    return graph


def find_cycles(compiled: list[Compilation]) -> Iterator[str]:
    graph = build_dependency_graph(compiled)
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            path = error.args[1][::-1]
            edges = (f"{a} uses {graph[a][b]} of {b}" for a, b in zip(path, path[1:]))
            yield "dependency cycle: " + ", ".join(edges)
            del graph[path[0]][path[1]]


def find_violations(root: Path, build: Path) -> list[str]:
    compiled = read_compilations(root, build)
    return [*find_layer_violations(root), *find_header_conflicts(root, compiled[0]), *find_duplicate_types(root),
            *find_architecture_tests(root), *find_cycles(compiled)]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit("\n".join(find_violations(ROOT, Path(sys.argv[1]))) or None)
