"""The thermometer for Java, against the JVM's list of its code and its log."""

import json
import re
import signal
from pathlib import Path

import pytest
from harness import Attached, Profile, assert_most, sh, start, tracer, wait_until
from java import JDKS, java, jdk, system_version, thermometer
from serving import Served
from stats import Stats, attach

LEVELS = {None: "interpreted", "1": "baseline", "2": "baseline", "3": "baseline", "4": "optimized"}
DIRECTIVES = [
    {"match": "Tiers.cold", "Exclude": True},
    {"match": "Tiers.warm", "c2": {"Exclude": True}},
]
PINNED = ["-Xbatch", "-XX:+UnlockDiagnosticVMOptions", "-XX:CompilerDirectivesFile=directives.json"]
PINNED += ["-XX:-DisplayVMOutput", "-XX:CompileCommand=dontinline,Tiers::*"]


def start_pinned(version, *flags):
    Path("directives.json").write_text(json.dumps(DIRECTIVES))
    return start(*java(version, "Tiers", *PINNED, *flags))


def ask(workload, command):
    print(command, file=workload.stdin, flush=True)
    assert workload.stdout.readline() == "done\n"


def tiers_by_jcmd(version, pid):
    """A method that is compiled anew may still have its older code in use."""
    code = sh(jdk(version) / "bin/jcmd", pid, "Compiler.codelist")
    return {
        method: LEVELS[max(re.findall(rf"\d+ (\d) 0 {method}\(", code), default=None)]
        for method in ("Tiers.cold", "Tiers.warm", "Tiers.hot")
    }


@pytest.mark.everyday("11", "25")
@pytest.mark.parametrize("version", JDKS)
def test_tiers_equal_the_list_of_code(version):
    workload = start_pinned(version)
    ask(workload, "work 1000")
    attached = attach(workload, "-F", 1000)
    ask(workload, "work 5000")
    stats = Stats(attached.finish(signal.SIGINT))
    profile = Profile("out.pb.gz")
    truth = tiers_by_jcmd(version, workload.pid)
    assert sorted(truth.values()) == ["baseline", "interpreted", "optimized"]
    for method, tier in truth.items():
        inside = [sample for sample in profile.samples if sample.names[-1] == method]
        assert_most(inside, lambda sample: sample.labels["tier"] == tier, 1)
        assert stats.process["tiers"][tier] == profile.sum("cpu", tier=tier)
    assert max(thread.get("tiers", {}).get("optimized", 0) for thread in stats.threads) > 5e7
    coldest = r"still interpreted:\n +[\d.]+% +Tiers.cold  Tiers.java, from line 11\n"
    assert re.search(coldest, stats.messages)


def test_warming_up_and_the_vms_own_threads():
    workload = start(*java("17", "Tiers", "-XX:Tier3DelayOn=0", "-XX:CompileThresholdScaling=50"))
    attached = Attached("-p", workload.pid, "-F", 1000, "-o", "out.pb.gz")
    ask(workload, "work 12000")
    profile = Profile("out.pb.gz", attached.finish(signal.SIGINT))
    first, last = thermometer(profile.messages)["optimized"]
    assert first < last - 10 and last > 95, profile.messages
    compiling = [s for s in profile.samples if s.labels.get("phase") == "compilation"]
    assert_most(compiling, lambda sample: sample.labels["tier"] == "runtime", 1, at_least=1)


def test_the_interpreter_alone_and_where_tiers_are_shown():
    workload = start(*java("17", "Tiers", "-Xint"))
    print("work 1000000", file=workload.stdin, flush=True)
    result = tracer("-p", workload.pid, "-F", 1000, "-d", 0.3, "-o", "out.pb.gz")
    assert thermometer(result.stderr)["interpreted"] == (100, 100)
    tiers = {sample.labels.get("tier") for sample in Profile("out.pb.gz").having("Tiers.main")}
    assert tiers - {"runtime"} == {"interpreted"}
    table = tracer("top", "-p", workload.pid, "-d", 0.3).stdout
    assert re.search(rf"hotspot {system_version()}  .*interpreted (9\d|100)%", table), table
    served = Served("-p", workload.pid, "--stats-interval", "100ms")
    series = r'tracer_process_tier_seconds_total\{.*tier="interpreted"\}'
    wait_until(lambda: served.metric(series))
    assert served.metric(r'tracer_process_events_total\{.*counter="deoptimizations"\}') == 0


@pytest.mark.everyday("17")
@pytest.mark.parametrize("version", JDKS)
def test_deoptimizations_equal_the_log(version):
    workload = start_pinned(version, "-XX:+LogCompilation", "-XX:LogFile=log.xml")
    ask(workload, "change 2 ")
    attached = attach(workload)
    ask(workload, "change 30")
    stats = Stats(attached.finish(signal.SIGINT))
    workload.communicate()
    log = Path("log.xml").read_text()
    in_method = len(re.findall(r"<deoptimized .*\n<jvms .*Tiers relies", log))
    everywhere = log.count("<deoptimized ") + log.count("<uncommon_trap thread")
    assert 25 <= in_method - 2 <= stats.process["counters"]["deoptimizations"] <= everywhere


def test_top_shows_deoptimizations():
    workload = start_pinned("17")
    # On a busy machine, the first round's compiling alone can outlast a short view.
    ask(workload, "change 2")
    print("change 1000000", file=workload.stdin, flush=True)
    table = tracer("top", "-p", workload.pid, "-d", 1.5).stdout
    assert re.search(rf"hotspot {system_version()}  .*deoptimizations \d+\n", table), table
