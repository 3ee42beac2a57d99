"""One list, table or name that many entries share. The tests use the same sources."""

from pathlib import Path

from .shape import register_shape, run_shell

SOURCES = Path(__file__).resolve().parents[2] / "testdata/scale"
REJECTED = (2,)


def register_source(name: str, first_count: int, statuses: tuple[int, ...] = (0, 1)) -> None:
    @register_shape(first_count, name, statuses)
    def make(directory: Path, count: int) -> str:
        run_shell(
            f"gcc -shared -nostdlib -Wl,--build-id,--eh-frame-hdr -DCOUNT={count} '{SOURCES}/{name}.S' -o out",
            directory,
        )
        return "--format=json out"


register_source("aliases", 100000)
register_source("blocks-sharing-a-list", 10000, REJECTED)
register_source("enumerators-of-a-long-name", 20000, REJECTED)
register_source("index-hashing-a-long-name", 10000, REJECTED)
register_source("index-of-a-long-name", 20000)
register_source("index-of-two-long-names", 20000, REJECTED)
register_source("pubtypes-of-a-long-name", 20000, REJECTED)
register_source("shared-abbreviations", 10000)
register_source("shared-range-list", 10000)
register_source("out-of-range-subprograms", 20000, REJECTED)
register_source("units-of-a-long-name", 20000, REJECTED)
register_source("units-on-one-address", 10000)
