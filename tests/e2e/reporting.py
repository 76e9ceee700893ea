"""Runs `tracer report`, and makes pprof files by hand for it."""

import collections
import gzip
import subprocess
from pathlib import Path

from harness import TIMEOUT, TRACER, read_folded


def report(*arguments, status=0, **options):
    result = subprocess.run(
        [TRACER, "report", *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        **options,
    )
    assert result.returncode == status, result.stderr
    return result


def folded_counts(path):
    counts = collections.Counter()
    for names, count in read_folded(path):
        counts[tuple(name.removesuffix("_[k]") for name in names)] += count
    return counts


def contents(*profiles):
    """Every stack with its files, lines and labels, and its values, summed over the profiles."""
    sums = collections.Counter()
    for profile in profiles:
        for sample in profile.samples:
            for column, value in enumerate(sample.values):
                sums[tuple(sample.frames), frozenset(sample.labels.items()), column] += value
    return {key: value for key, value in sums.items() if value}


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Of (number, value) pairs. A value is an integer or bytes."""
    return b"".join(
        varint(number << 3) + varint(value)
        if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in fields
    )


def pprof(samples, types=("cpu/nanoseconds",), file="app.py", first_line=1):
    """`samples` are ("root;leaf", values, labels), where the labels may be left out."""
    strings, functions, fields = {"": 0}, {}, []

    def string(text):
        return strings.setdefault(text, len(strings))

    for kind in types:
        fields.append((1, message(*enumerate(map(string, kind.split("/")), 1))))
    for stack, values, *labels in samples:
        ids = [functions.setdefault(name, len(functions) + 1) for name in stack.split(";")]
        sample = [(1, b"".join(map(varint, ids[::-1]))), *((2, value) for value in values)]
        for key, text in dict(*labels).items():
            sample.append((3, message((1, string(key)), (2, string(text)))))
        fields.append((2, message(*sample)))
    for name, number in functions.items():
        fields.append((4, message((1, number), (4, message((1, number), (2, first_line + 1))))))
        fields.append(
            (5, message((1, number), (2, string(name)), (4, string(file)), (5, first_line)))
        )
    return message(*fields, *((6, text.encode()) for text in strings))


def write_pprof(path, *arguments, **options):
    Path(path).write_bytes(gzip.compress(pprof(*arguments, **options)))
