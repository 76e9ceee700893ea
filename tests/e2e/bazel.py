"""A Bazel server with no network, in a workspace of a few packages."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from harness import TIMEOUT, WORKLOADS, installed, require, require_root, spawn, total, wait_until

PERIOD_US = 10000  # of --starlark_cpu_profile, whose values are microseconds
OPTIONS = {
    "4": ["--experimental_repository_disable_download"],
    "7": ["--noenable_bzlmod", "--repository_disable_download"],
    "9": [
        "--lockfile_mode=off",
        "--incompatible_autoload_externally=",
        "--repository_disable_download",
    ],
}


def share_errors(own, working):
    """For each function of work.bzl, how far our shares are from Bazel's: with its callees, and
    without. `working` is our samples under work()."""
    theirs = own.having("work")

    def innermost(sample):
        return [f.name for f in sample.frames if f.file == "<builtin>" or ".bzl" in f.file][-1]

    def error(matches):
        ours, own = (total(filter(matches, side)) / total(side) for side in (working, theirs))
        return abs(ours - own)

    return {
        name: (error(lambda s: s.has(name)), error(lambda s: innermost(s) == name))
        for name in ("work", "_large", "_count", "_join", "sorted")
    }


class Bazel:
    def __init__(self, version, *jvm_flags):
        require_root()
        self.folder = Path.cwd()
        self.workspace = self.folder / "workspace"
        self.workspace.mkdir()
        shutil.copy(WORKLOADS / "bazel/work.bzl", self.workspace)
        (self.workspace / "BUILD").write_text('platform(name = "here")\n')
        (self.workspace / ("MODULE.bazel" if version == "9" else "WORKSPACE")).touch()
        self.options = list(OPTIONS[version])
        self.environment = dict(os.environ)
        if version == "4":
            self.command = [require("/usr/bin/bazel"), "--nohome_rc", "--noworkspace_rc"]
        else:
            prefix = installed(f"bazel-{version}")
            self.command = [prefix / "bin/bazel-real", "--ignore_all_rc_files"]
            self.environment.update(LD_LIBRARY_PATH=f"{prefix}/lib", JAVA_HOME=f"{prefix}/lib/jvm")
        if version == "9":
            self.stub_tools()
        self.command += [
            f"--output_user_root={self.folder}/root",
            f"--output_base={self.folder}/base",
            "--max_idle_secs=120",
        ]
        self.command += [f"--host_jvm_args={flag}" for flag in jvm_flags]
        self.network = spawn(
            "unshare", "--net", "sh", "-c", "busybox ip link set lo up; echo; exec cat"
        )
        self.network.stdout.readline()
        self.run("info", "server_pid")
        self.pid = int((self.folder / "base/server/server.pid.txt").read_text())

    def stub_tools(self):
        tools = self.folder / "tools"
        (tools / "tools").mkdir(parents=True)
        (tools / "MODULE.bazel").write_text('module(name = "bazel_tools")\n')
        (self.folder / "registry").mkdir()
        self.options += [
            f"--override_repository=bazel_tools={tools}",
            f"--registry=file://{self.folder}/registry",
        ]

    def add_package(self, name, text):
        (self.workspace / name).mkdir(parents=True)
        (self.workspace / name / "BUILD").write_text(
            f'load("//:work.bzl", "analysed", "work")\n{text}\n'
        )

    def run(self, *arguments):
        command = [
            "nsenter",
            "-n",
            "-t",
            self.network.pid,
            *self.command,
            *arguments,
            *self.options,
        ]
        result = subprocess.run(
            [str(word) for word in command],
            cwd=self.workspace,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
        assert result.returncode == 0, result.stderr

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        os.kill(self.pid, signal.SIGKILL)
        stat = Path(f"/proc/{self.pid}/cmdline")
        wait_until(lambda: not stat.exists() or not stat.read_text())
