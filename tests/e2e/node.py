"""The builds of Node.js that the tests run. The system's is one file; the others have a libnode."""

from harness import WORKLOADS, installed, require

VERSIONS = ["18", "system", "20", "22", "24", "25", "26"]
SCRIPT = WORKLOADS / "script.js"


def node(version):
    return require("node") if version == "system" else installed(f"nodejs-{version}/bin/node")
