"""The JDKs, and Java workloads."""

import re
from pathlib import Path

from harness import BUILD, WORKLOADS, installed, made_once, require, sh

JDKS = ["11", "17", "21", "25"]


def jdk(version):
    if version == "17":
        return Path(require("javac")).resolve().parents[1]
    return installed(f"openjdk-{version}/lib/jvm")


def system_version():
    """What jdk("17") really is, which on Debian 13 is 21."""
    return re.search(r'JAVA_VERSION="(\d+)', (jdk("17") / "release").read_text())[1]


def compiled(name, home=None, *flags):
    def compile_into(folder):
        javac = (home or jdk("17")) / "bin/javac"
        oldest = [] if home else ["--release", JDKS[0]]
        sh(javac, *oldest, *flags, "-encoding", "UTF-8", "-d", folder, WORKLOADS / f"{name}.java")

    return ["-cp", made_once(BUILD / "workloads/java" / name, compile_into), name]


def java(version, name, *flags, built_by=None):
    program = compiled(name, built_by and jdk(built_by))
    return [jdk(version) / "bin/java", "-XX:-UsePerfData", *flags, *program]


def thermometer(summary):
    """From its first table of tiers: each one's share at the start and at the end."""
    rows = re.findall(r"([\d.]+)% +([\d.]+)%  (optimized|baseline|interpreted)\n", summary)
    return {tier: (float(first), float(last)) for first, last, tier in rows[:3]}
