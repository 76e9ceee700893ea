import os

import harness
import pytest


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


def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(key, [])) for key in ("passed", "failed", "error", "skipped")
    )
    print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
