"""The shape of user/ that docs/architecture.md describes."""

import os
import re
import subprocess

import pytest
from harness import ROOT, TRACER

BELOW_THE_MODEL = "base binary target profile kernel runtime walk"
MAY_USE = {
    "base": "",
    "binary": "base",
    "target": "base",
    "profile": "base",
    "kernel": "base target",
    "arch": "base binary kernel",
    "input": "base profile",
    "output": "base profile",
    "serve": "base profile input output",
    "runtime": "base binary target profile",
    "walk": "base binary target",
    "model": BELOW_THE_MODEL,
    "stack": f"{BELOW_THE_MODEL} model",
    "probe": f"{BELOW_THE_MODEL} model",
    "event": f"{BELOW_THE_MODEL} model stack probe",
    "statistics": f"{BELOW_THE_MODEL} model stack probe event",
    "run": f"{BELOW_THE_MODEL} model stack probe event statistics output serve",
    "cli": "base binary target profile kernel runtime model probe event input output serve run",
}
# arch/ has no headers of its own: it implements some of those of these layers.
IMPLEMENTED_IN_ARCH = {"binary", "kernel"}
LANGUAGES = re.compile(
    r"python|(?<![a-z])lua|ruby|php|pony|hotspot|java|jvm|starlark|truffle", re.IGNORECASE
)
X86 = re.compile(r"zydis|x86|\b[re]([abcd]x|[sd]i|[sbi]p)\b", re.IGNORECASE)


def code_in(layer):
    """Without comments."""
    files = sorted((ROOT / "user" / layer).rglob("*.[ch]"))
    assert files
    return {path: re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL) for path in files}


def symbols(layer, option):
    sources = [path.relative_to(ROOT) for path in code_in(layer) if path.suffix == ".c"]
    built = [one for one in sources if one.parts[1] != "arch" or os.uname().machine in one.parts]
    objects = [TRACER.parent / source.with_suffix(".o") for source in built]
    listing = subprocess.check_output(["nm", "-gj", option, *objects], text=True)
    return {name for name in listing.split() if not name.startswith("_")}


def test_every_folder_is_a_layer():
    folders = {path.relative_to(ROOT / "user").parts[0] for path in ROOT.glob("user/*/**/*.c")}
    assert folders == {*MAY_USE, "packaging"}


@pytest.mark.parametrize("layer", MAY_USE)
def test_a_layer_includes_only_those_below(layer):
    for path, code in code_in(layer).items():
        headers = re.findall(r'#include "(\w+/[^"]+)"', code)
        used = {header.split("/")[0] for header in headers if (ROOT / "user" / header).exists()}
        assert used <= {layer, *MAY_USE[layer].split()}, path
        assert layer == "kernel" or "<bpf/" not in code, path


def test_a_layer_calls_only_those_below():
    """A declaration in a lower header must not hide a function of a higher layer."""
    owners = {name: layer for layer in MAY_USE for name in symbols(layer, "--defined-only")}
    for layer, lower in MAY_USE.items():
        allowed = {layer, *lower.split()}
        allowed |= {"arch"} if allowed & IMPLEMENTED_IN_ARCH else set()
        used = {name: owners[name] for name in symbols(layer, "--undefined-only") if name in owners}
        assert used or layer == "base"
        assert not {name: owner for name, owner in used.items() if owner not in allowed}, layer


@pytest.mark.parametrize(
    "pattern, home", [(LANGUAGES, "runtime"), (X86, "arch")], ids=["language", "architecture"]
)
def test_only_one_layer_names_a(pattern, home):
    assert any(pattern.search(code) for code in code_in(home).values())
    for layer in MAY_USE.keys() - {home}:
        for path, code in code_in(layer).items():
            assert path.name == "help.c" or not pattern.findall(code), path
