"""Each Go, and stripped programs that it has built."""

import os

from harness import BUILD, CACHE, WORKLOADS, installed, made_once, require, sh

SHAPES = WORKLOADS / "go_shapes.go"


def build(version, source=SHAPES, mode="exe"):
    go = require("/usr/bin/go") if version == "system" else installed(f"go-{version}/bin/go")
    environment = {
        "PATH": os.environ["PATH"],
        "CC": "gcc",
        "CGO_ENABLED": str(int('import "C"' in source.read_text())),
        "GO111MODULE": "off",
        "GOPATH": str(CACHE / "go-path"),
        "GOCACHE": str(CACHE / "go-build"),
    }
    command = [go, "build", "-ldflags=-s -w", f"-buildmode={mode}", "-o"]
    return made_once(
        BUILD / f"workloads/go-{version}-{mode}" / source.stem,
        lambda program: sh(*command, program, source, env=environment),
    )
