"""The JDKs, and Java workloads."""

import functools
from pathlib import Path

from harness import BUILD, WORKLOADS, installed, require, sh

JDKS = ["17", "21", "25"]


def jdk(version):
    if version == "17":
        return Path(require("javac")).resolve().parents[1]
    return installed(f"openjdk-{version}/lib/jvm")


@functools.lru_cache(maxsize=None)
def compiled(name, home=None):
    folder = BUILD / "workloads/java"
    sh(
        (home or jdk("17")) / "bin/javac",
        "-encoding",
        "UTF-8",
        "-d",
        folder,
        WORKLOADS / f"{name}.java",
    )
    return ["-cp", folder, name]


def java(version, name, *flags):
    return [jdk(version) / "bin/java", "-XX:-UsePerfData", *flags, *compiled(name)]
