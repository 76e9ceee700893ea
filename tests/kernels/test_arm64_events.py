"""On arm64, what test_kernels.py asks of x86-64, also with larger pages."""

import arm64
import test_kernels
from guest import STEADY_CLOCK
from harness import WORKLOADS
from probing import FRAMES
from test_kernels import *  # noqa: F401, F403

KERNELS = []
MATRIX_KERNELS = ["6.1", "6.12", "6.12-16k"]
MACHINE = STEADY_CLOCK
RUNNER = arm64
# That workload writes x86-64 code.
del test_a_perf_map  # noqa: F821


def prepare_guest(kernel, scratch):
    (scratch / "calc.ini").write_text(FRAMES["usdt-auto"])
    programs = "frames plugin_host calc_events mappings heap own_counters waits".split()
    script = test_kernels.SCRIPT.replace("step jit", "#").replace("-- lua ", "-- lua5.4 ")
    files = {
        "/": arm64.root("programs"),
        "/bin/tracer": arm64.tracer(),
        "/bin/touch_pages": arm64.build("touch.c"),
        "/bin/leaking_service": arm64.build("leaking_service.cpp", "-static-libstdc++"),
        "/calc.ini": scratch / "calc.ini",
        **{f"/bin/{name}": arm64.build(f"{name}.c") for name in programs},
        "/bin/calc_contexts": arm64.build("calc_contexts.c", "-DWITH_HEADER"),
        "/bin/instances": arm64.build("instances.c", "-DWITH_HEADER"),
        **{f"/{n}": WORKLOADS / n for n in ("script.lua", "python_shares.py", "python_waits.py")},
    }
    for name in "ab":
        files[f"/{name}.so"] = arm64.build("plugin.c", "-shared", "-fPIC", f"-DNAME=plugin_{name}")
    return "ln -s python3.11 /usr/bin/python3\n" + script, files
