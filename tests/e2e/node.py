"""The builds of Node.js that the tests run. The system's is one file; the others have a libnode."""

import shutil

import pytest
from harness import BUILD, WORKLOADS, installed, made_once, require, sh

VERSIONS = ["18", "system", "20", "22", "24", "25", "26"]
SCRIPT = WORKLOADS / "script.js"


def node(version):
    return require("node") if version == "system" else installed(f"nodejs-{version}/bin/node")


def each_node(*everyday):
    """All but these versions are in the full matrix only."""
    marks = [pytest.mark.everyday(*everyday), pytest.mark.parametrize("version", VERSIONS)]
    return lambda test: marks[0](marks[1](test))


def with_altered_library(version, name, alter):
    """A node whose libnode is a copy that `alter` has changed."""

    def produce(program):
        home = node(version).parents[1]
        shutil.copy(node(version), program)
        libraries = program.parents[1] / "lib"
        shutil.rmtree(libraries, ignore_errors=True)
        libraries.mkdir()
        for path in (home / "lib").glob("*.so*"):
            if path.name.startswith("libnode"):
                alter(shutil.copy(path, libraries))
            else:
                (libraries / path.name).symlink_to(path)

    return made_once(BUILD / "workloads" / name / "bin/node", produce)


def unknown_version():
    """The symbol that the tracer reads its version by leads to another number."""
    minor, build = (f"_ZN2v88internal7Version6{name}_E" for name in ("minor", "build"))
    renames = ["--redefine-sym", f"{minor}=unused", "--redefine-sym", f"{build}={minor}"]
    return with_altered_library("24", "node-unknown", lambda path: sh("objcopy", *renames, path))


def stripped(version):
    return with_altered_library(version, f"node-{version}-stripped", lambda path: sh("strip", path))
