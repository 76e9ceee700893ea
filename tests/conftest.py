import os
import shutil
import tempfile
from pathlib import Path

import harness
import pytest

pytest_plugins = ["scheduling"]


def pytest_configure():
    # Under `sudo make test` the tracer would hand its work to a user who cannot reach pytest's
    # folders. The tests of that set these again.
    for name in [name for name in os.environ if name.startswith("SUDO_")]:
        del os.environ[name]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    harness.end_children()


@pytest.fixture
def spinner():
    workload = harness.start(harness.build("frames.c"), "spin")
    harness.release(workload)
    return workload


@pytest.fixture
def open_folder():
    """One that another user can reach, with a copy of the tracer."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        shutil.copy(harness.TRACER, folder)
        yield Path(folder)


@pytest.fixture(autouse=True)
def no_sanitizer_reports(monkeypatch):
    """They go to files, so that one fails a test whatever that expects of the tracer."""
    if not harness.IS_SANITIZED:
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o1777)
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
            monkeypatch.setenv(name, f"log_path={folder}/report:print_stacktrace=1")
        yield
        reports = [path.read_text() for path in Path(folder).iterdir()]
    assert not reports, reports[0]


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(key, [])) for key in ("passed", "failed", "error", "skipped")
    )
    print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
