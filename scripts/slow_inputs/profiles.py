"""perf.data files, in pipe mode, with many processes, mappings or unordered records."""

import struct
from collections.abc import Iterable
from pathlib import Path

from .shape import register_shape

BASE = 0x7F0000000000
CONTEXT_USER = 2**64 - 512


def pack_record(record_type: int, body: bytes) -> bytes:
    return struct.pack("<IHH", record_type, 2, 8 + len(body)) + body


def pack_mmap(pid: int, index: int) -> bytes:
    return pack_record(1, struct.pack("<IIQQQ8s", pid, pid, BASE + 0x2000 * index, 0x1000, 0, b"//anon"))


def pack_fork(pid: int) -> bytes:
    return pack_record(7, struct.pack("<IIIIQ", pid, 1, pid, 1, 0))


def pack_sample(pid: int, time: int) -> bytes:
    return pack_record(9, struct.pack("<IIQQQQ", pid, pid, time, 2, CONTEXT_USER, BASE))


def write_profile(directory: Path, records: Iterable[bytes]) -> str:
    """Its one event has PERF_SAMPLE_TID, PERF_SAMPLE_TIME and PERF_SAMPLE_CALLCHAIN."""
    attr = pack_record(64, struct.pack("<IIQQQ32x", 1, 64, 0, 1, 0x26))
    machine = pack_record(80, struct.pack("<QI12s", 6, 12, b"x86_64"))
    (directory / "perf.data").write_bytes(b"".join([b"PERFILE2", struct.pack("<Q", 16), attr, machine, *records]))
    return "perf.data"


@register_shape(100_000)
def make_profile_processes(directory: Path, count: int) -> str:
    forks = (pack_fork(i + 2) + pack_sample(i + 2, 0) for i in range(count))
    return write_profile(directory, [pack_mmap(1, 0), *forks])


@register_shape(200_000)
def make_profile_in_reverse_order(directory: Path, count: int) -> str:
    return write_profile(directory, [pack_mmap(1, 0), *(pack_sample(1, count - i) for i in range(count))])


@register_shape(100_000, statuses=(0, 1, 2))
def make_profile_mappings_between_samples(directory: Path, count: int) -> str:
    return write_profile(directory, (pack_mmap(1, count - i) + pack_sample(1, 0) for i in range(count)))


@register_shape(20_000, statuses=(0, 1, 2))
def make_profile_forks_of_many_mappings(directory: Path, count: int) -> str:
    forks = (pack_fork(i + 2) + pack_sample(i + 2, 0) for i in range(count))
    return write_profile(directory, [*(pack_mmap(1, i) for i in range(count)), *forks])
