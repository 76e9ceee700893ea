"""The shape that docs/architecture.md describes."""

import re

import pytest
from harness import ROOT

MAY_INCLUDE = {
    "base": "",
    "binary": "base",
    "target": "base",
    "profile": "base",
    "kernel": "base target",
    "input": "base profile",
    "output": "base profile",
    "serve": "base profile input output",
    "runtime": "base binary target profile",
    "collect": "base binary target profile kernel runtime",
    "probe": "base binary target kernel runtime collect",
}
LANGUAGES = re.compile(
    r"python|(?<![a-z])lua|ruby|php|pony|hotspot|java|jvm|starlark|truffle", re.IGNORECASE
)


def code_in(folder):
    """Without comments."""
    files = sorted((ROOT / folder).rglob("*.[ch]"))
    assert files
    return {path: re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL) for path in files}


@pytest.mark.parametrize("layer", MAY_INCLUDE)
def test_a_layer_includes_only_those_below(layer):
    for path, code in code_in(f"user/{layer}").items():
        used = set(re.findall(r'#include "(\w+)/', code))
        assert used <= {layer, *MAY_INCLUDE[layer].split()}, path
        assert layer == "kernel" or "<bpf/" not in code, path


def test_the_core_names_no_language():
    folders = [*(f"user/{layer}" for layer in MAY_INCLUDE)]
    folders.remove("user/runtime")
    for folder in folders:
        for path, code in code_in(folder).items():
            assert not LANGUAGES.findall(code), path
