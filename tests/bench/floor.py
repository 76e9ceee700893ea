"""The least that a tick can cost: a BPF program that only returns, on the CPU clock."""

import ctypes
import fcntl
import os
import re
import struct
import time
from pathlib import Path

from measure import LIBC

BPF, PERF_EVENT_OPEN = 321, 298
PROG_LOAD, PROG_TYPE_PERF_EVENT = 5, 7
TYPE_SOFTWARE, CPU_CLOCK = 1, 0
SET_BPF = 0x40042408
RETURN_ZERO = struct.pack("QQ", 0xB7, 0x95)


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "cannot run an empty BPF program")
    return result


def empty_program_us(pid, options):
    code, licence = ctypes.create_string_buffer(RETURN_ZERO), ctypes.create_string_buffer(b"GPL")
    load = struct.pack("IIQQ", PROG_TYPE_PERF_EVENT, 2, *map(ctypes.addressof, (code, licence)))
    program = checked(LIBC.syscall(BPF, PROG_LOAD, load, len(load)))
    clock = struct.pack("IIQQ104x", TYPE_SOFTWARE, 128, CPU_CLOCK, 10**9 // options.frequency)
    event = checked(LIBC.syscall(PERF_EVENT_OPEN, clock, pid, -1, -1, 0))
    fcntl.ioctl(event, SET_BPF, program)
    time.sleep(options.seconds)
    os.close(event)
    facts = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/self/fdinfo/{program}").read_text()))
    os.close(program)
    return int(facts["run_time_ns"]) / int(facts["run_cnt"]) / 1000
