"""Writes perf.data files, after perf.data-file-format.txt and <linux/perf_event.h> of Linux."""

import struct
import subprocess
from dataclasses import dataclass, field
from enum import IntFlag


class SampleType(IntFlag):
    IP = 1 << 0
    TID = 1 << 1
    TIME = 1 << 2
    ADDR = 1 << 3
    READ = 1 << 4
    CALLCHAIN = 1 << 5
    ID = 1 << 6
    CPU = 1 << 7
    PERIOD = 1 << 8
    STREAM_ID = 1 << 9
    RAW = 1 << 10
    BRANCH_STACK = 1 << 11
    REGS_USER = 1 << 12
    STACK_USER = 1 << 13
    IDENTIFIER = 1 << 16


BASIC_FIELDS = SampleType.IP | SampleType.TID | SampleType.TIME
CALLCHAIN_FIELDS = BASIC_FIELDS | SampleType.CALLCHAIN
STACK_FIELDS = CALLCHAIN_FIELDS | SampleType.REGS_USER | SampleType.STACK_USER

RECORD_MMAP, RECORD_LOST, RECORD_COMM, RECORD_EXIT, RECORD_FORK, RECORD_SAMPLE, RECORD_MMAP2 = 1, 2, 3, 4, 7, 9, 10
RECORD_CALLCHAIN_DEFERRED = 22
RECORD_HEADER_ATTR, RECORD_HEADER_BUILD_ID, RECORD_FINISHED_ROUND, RECORD_AUXTRACE = 64, 67, 68, 71
RECORD_HEADER_FEATURE, RECORD_COMPRESSED, RECORD_COMPRESSED2 = 80, 81, 83
FEATURE_BUILD_ID, FEATURE_ARCH = 2, 6
MISC_USER, MISC_EXEC, MISC_MMAP_BUILD_ID, MISC_BUILD_ID_SIZE = 2, 1 << 13, 1 << 14, 1 << 15
CONTEXT_KERNEL, CONTEXT_USER, CONTEXT_USER_DEFERRED = (2 ** 64 - number for number in (128, 512, 640))
ATTR_SIZE = 128
HEADER_SIZE = 104


@dataclass
class Event:
    sample_type: SampleType = STACK_FIELDS
    register_mask: int = 0xff0fff  # what perf requests on x86-64
    stack_size: int = 256
    read_format: int = 0
    branch_sample_type: int = 0
    id: int = 1


def pad(data):
    return data + bytes(-len(data) % 8)


@dataclass
class PerfData:
    """The `add_*` methods append a record. Its time follows that of the previous one, unless `time` is given."""

    events: list = field(default_factory=lambda: [Event()])
    machine: str = "x86_64"
    byte_order: str = "<"
    build_ids: dict = field(default_factory=dict)  # by path
    records: list = field(default_factory=list)
    time: int = 0

    def pack(self, layout, *values):
        return struct.pack(self.byte_order + layout, *values)

    def pack_words(self, *words):
        return self.pack(f"{len(words)}Q", *words)

    def pack_record(self, record_type, body, misc=0):
        return self.pack("IHH", record_type, misc, 8 + len(body)) + body

    def pack_fields(self, event, names, pid, tid, time, ip=0):
        self.time += 10
        values = {"TID": self.pack("II", pid, tid or pid), "TIME": self.pack_words(self.time if time is None else time),
                  "IP": self.pack_words(ip), "ID": self.pack_words(event.id), "IDENTIFIER": self.pack_words(event.id)}
        return b"".join(values.get(name, b"\x55" * 8) for name in names.split()
                        if SampleType[name] in event.sample_type)

    def add_record(self, record_type, body, misc=0, pid=1, tid=None, time=None):
        sample_id = self.pack_fields(self.events[0], "TID TIME ID STREAM_ID CPU IDENTIFIER", pid, tid, time)
        self.records.append(self.pack_record(record_type, pad(body) + sample_id, misc))

    def add_mmap(self, path, address, size, offset=0, pid=1, time=None, is_executable=True, inode=0, build_id=None):
        identity = self.pack("B3x20s", len(build_id), build_id) if build_id else self.pack("IIQQ", 8, 1, inode, 0)
        body = self.pack("IIQQQ", pid, pid, address, size, offset) + identity
        body += self.pack("II", 1 + 4 * is_executable, 2)
        self.add_record(RECORD_MMAP2, body + f"{path}\0".encode(), MISC_USER | (MISC_MMAP_BUILD_ID if build_id else 0),
                        pid, time=time)

    def add_exec(self, command, pid=1):
        self.add_record(RECORD_COMM, self.pack("II", pid, pid) + f"{command}\0".encode(), MISC_EXEC, pid)

    def add_fork(self, pid, parent_pid, tid=None):
        self.add_record(RECORD_FORK, self.pack("IIIIQ", pid, parent_pid, tid or pid, parent_pid, 0), 0, pid, tid)

    def add_exit(self, pid, tid=None):
        self.add_record(RECORD_EXIT, self.pack("IIIIQ", pid, pid, tid or pid, pid, 0), 0, pid, tid)

    def finish_round(self):
        self.records.append(self.pack_record(RECORD_FINISHED_ROUND, b""))

    def add_sample(self, ip, registers=None, stack=b"", callchain=(), pid=1, tid=None, time=None, event=None, abi=2):
        """`registers` maps bits of `register_mask` to values. `callchain` includes its PERF_CONTEXT_* markers."""
        event = event or self.events[0]
        body = self.pack_fields(event, "IDENTIFIER IP TID TIME ADDR ID STREAM_ID CPU PERIOD", pid, tid, time, ip)
        if SampleType.READ in event.sample_type:
            is_group = bool(event.read_format & 8)
            word_count = (event.read_format & 3).bit_count()
            word_count += (1 + is_group) * (1 + (event.read_format & 20).bit_count())
            body += self.pack_words(2) * is_group + b"\x55" * 8 * word_count
        if SampleType.CALLCHAIN in event.sample_type:
            body += self.pack_words(len(callchain), *callchain)
        if SampleType.RAW in event.sample_type:
            body += self.pack("I", 12) + b"\x55" * 12
        if SampleType.BRANCH_STACK in event.sample_type:
            has_index, has_counters = (event.branch_sample_type >> bit & 1 for bit in (17, 19))
            body += self.pack_words(2) + b"\x55" * 8 * (has_index + 2 * (3 + has_counters))
        if SampleType.REGS_USER in event.sample_type:
            bits = [bit for bit in range(64) if event.register_mask >> bit & 1]
            body += self.pack_words(abi, *(registers.get(bit, 0) for bit in bits)) if registers else bytes(8)
        if SampleType.STACK_USER in event.sample_type:
            stack = stack[:event.stack_size]
            body += self.pack(f"Q{event.stack_size}sQ", event.stack_size, stack, len(stack)) if registers else bytes(8)
        self.records.append(self.pack_record(RECORD_SAMPLE, body, MISC_USER))

    def compress(self, chunk_size, record_type=RECORD_COMPRESSED):
        """Replace the records with one zstd stream, in records of `chunk_size` bytes of it."""
        stream = subprocess.run(["zstd", "-c"], input=b"".join(self.records), capture_output=True, check=True).stdout
        chunks = [stream[start:start + chunk_size] for start in range(0, len(stream), chunk_size)]
        self.records = [self.pack_record(record_type, chunk if record_type == RECORD_COMPRESSED
                                         else self.pack_words(len(chunk)) + pad(chunk)) for chunk in chunks]

    def pack_attr(self, event):
        # sample_id_all and exclude_callchain_user
        bits = [18, 22] if SampleType.STACK_USER in event.sample_type else [18]
        flags = sum(1 << (63 - bit if self.byte_order == ">" else bit) for bit in bits)
        return self.pack("IIQQQQQ24xQQI", 1, ATTR_SIZE, 0, 4000, event.sample_type, event.read_format, flags,
                         event.branch_sample_type, event.register_mask, event.stack_size).ljust(ATTR_SIZE, b"\0")

    def pack_build_ids(self):
        return b"".join(self.pack_record(RECORD_HEADER_BUILD_ID,
                                         self.pack("i20sB3x", -1, build_id, len(build_id)) + pad(f"{path}\0".encode()),
                                         MISC_USER | MISC_BUILD_ID_SIZE) for path, build_id in self.build_ids.items())

    def pack_machine(self):
        return self.pack("I64s", 64, self.machine.encode())

    def pack_magic(self):
        return self.pack_words(int.from_bytes(b"PERFILE2", "little"))

    def to_pipe_bytes(self):
        attrs = [self.pack_record(RECORD_HEADER_ATTR, self.pack_attr(event) + self.pack_words(event.id))
                 for event in self.events]
        machine = self.pack_record(RECORD_HEADER_FEATURE, self.pack_words(FEATURE_ARCH) + self.pack_machine())
        return b"".join([self.pack_magic(), self.pack_words(16), *attrs, machine, self.pack_build_ids(), *self.records])

    def to_bytes(self):
        ids = self.pack_words(*(event.id for event in self.events))
        attrs = b"".join(self.pack_attr(event) + self.pack_words(HEADER_SIZE + 8 * index, 8)
                         for index, event in enumerate(self.events))
        data, build_ids, machine = b"".join(self.records), self.pack_build_ids(), self.pack_machine()
        data_offset = HEADER_SIZE + len(ids) + len(attrs)
        feature_offset = data_offset + len(data) + 32
        header = self.pack_words(HEADER_SIZE, ATTR_SIZE + 16, HEADER_SIZE + len(ids), len(attrs), data_offset,
                                 len(data), 0, 0, 1 << FEATURE_BUILD_ID | 1 << FEATURE_ARCH, 0, 0, 0)
        table = self.pack_words(feature_offset, len(build_ids), feature_offset + len(build_ids), len(machine))
        return b"".join([self.pack_magic(), header, ids, attrs, data, table, build_ids, machine])

    def write(self, path):
        path.write_bytes(self.to_bytes())
        return path
