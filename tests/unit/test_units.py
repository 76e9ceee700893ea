"""Runs the cmocka programs, so that one command and one count cover every test."""

from pathlib import Path

import pytest
from harness import BUILD, sh


@pytest.mark.parametrize(
    "name", sorted(path.stem for path in Path(__file__).parent.glob("test_*.c"))
)
def test_unit(name):
    assert "[       OK ]" in sh(BUILD / "tests/unit" / name)
