"""The shape of bpf/ and include/ that docs/architecture.md describes."""

import re

import pytest
from harness import ROOT
from test_layers import LANGUAGES

# Folders, then single headers. The walkers see only walk/, but the hooks beside them run in probes.
MAY_INCLUDE = {
    "walk": "",
    "runtime": "walk",
    "hooks": "runtime walk track uprobe",
    "track": "walk",
    "uprobe": "walk track",
    "event": "walk track uprobe",
}
EXCEPTIONS = {
    "walk/world.h": "track/world.h",  # BPF's answers must inline
    "track/lifecycle.bpf.c": "uprobe/counting.h",  # a thread's probes end with it
}
X86 = re.compile(
    r"x86|fsbase|\borig_ax\b|(->|\.)([abcd]x|[sd]i|[sbi]p|r\d+)\b"  # registers
    r"|REGISTER_\w+ \d|SYSCALL_\w+ = \d|<< 47|PAGE_SIZE \d"  # their numbers, and limits
    r"|\b(code|before)\b[^;?]*[=!]= 0x"  # opcodes
)


def code_in(folder):
    """Without comments, by path from the folder."""
    return {
        str(path.relative_to(ROOT / folder)): re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)
        for path in (ROOT / folder).rglob("*.[ch]")
    }


def layer_of(name):
    return "hooks" if name.endswith("_hooks.bpf.c") else name.split("/")[0]


def test_every_folder_is_a_layer():
    assert {layer_of(name) for name in code_in("bpf")} == set(MAY_INCLUDE)


def test_a_layer_includes_only_those_below():
    files = code_in("bpf")
    for name, code in files.items():
        headers = set(re.findall(r'#include "([^"]+)"', code)) & files.keys()
        used = {layer_of(header) for header in headers - {EXCEPTIONS.get(name)}}
        assert used <= {layer_of(name), *MAY_INCLUDE[layer_of(name)].split()}, name


def test_the_walkers_call_no_helper_of_the_kernel():
    for name, code in code_in("bpf").items():
        if layer_of(name) in ("walk", "runtime") and name != "walk/world.h":
            assert not re.findall(r"\bbpf_\w+|\bBPF_\w+|__bpf__", code), name


def test_shared_headers_include_neither_side():
    files = code_in("include")
    for name, code in files.items():
        for header in re.findall(r'#include "(\w+/[^"]+)"', code):
            assert header in files, name


@pytest.mark.parametrize(
    "pattern, homes",
    [
        (LANGUAGES, ("runtime/", "arch/x86_64/arch_runtimes.h", "arch/aarch64/arch_runtimes.h")),
        (X86, ("arch/", "arch.h", "tracer.h")),
    ],
    ids=["language", "architecture"],
)
def test_only_one_folder_names_a(pattern, homes):
    files = {**code_in("bpf"), **code_in("include")}
    naming = {name for name, code in files.items() if pattern.search(code)}
    assert naming and not {name for name in naming if not name.startswith(homes)}
