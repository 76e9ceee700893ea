"""The cost of a sample under 42 distinct functions in each runtime, beside Python's and rbspy's."""

from pathlib import Path

import measure
import peers
import sampling
from harness import CACHE

# A command, its file, a function that calls another, and the rest of the program.
TARGETS = {
    "Lua 5.4": (
        ["lua5.4"],
        "levels.lua",
        "function {}() {}() end\n",
        "function burn() print('ready') io.stdout:flush() while true do end end level_0()",
    ),
    "Ruby 3.4": (
        [CACHE / "ruby-3.4/bin/ruby"],
        "levels.rb",
        "def {} = {}\n",
        "def burn; puts 'ready'; $stdout.flush; n = 0; n += 1 while true; end; level_0",
    ),
    "PHP": (
        ["php", "-n"],
        "levels.php",
        "<?php function {}() {{ {}(); }} ?>",
        '<?php function burn() { echo "ready\\n"; for ($n = 0; ; $n++); } level_0();',
    ),
}


def write_program(command, path, function, rest):
    names = [*(f"level_{number}" for number in range(sampling.DEPTH - 2)), "burn"]
    Path(path).write_text("".join(map(function.format, names, names[1:])) + rest)
    return [*command, path]


def tools(name, pid, options):
    yield "tracer", peers.tracer(pid, options, "burn")
    for flags in ([], ["--nonblocking"]) if name.startswith("Ruby") else ():
        command = [CACHE / "rbspy/bin/rbspy", "record", "-s", "-p", pid, "-r", options.frequency]
        command += ["-d", options.seconds, "--format=collapsed", "-f", "out", "--raw-file", "raw"]
        tool = peers.Tool(command + flags, lambda: peers.count_folded("out", "burn"))
        yield " ".join(["rbspy", *flags]), tool


def run(options):
    python = sampling.compare(options.python, sampling.DEPTH, lambda *_: {}, options)["tracer"]
    verdicts = []
    for name, program in TARGETS.items():
        with peers.spinning(*write_program(*program)) as pid:
            medians = peers.compare(name, dict(tools(name, pid, options)), options)
        cost = medians["tracer"]["recording"]
        verdicts.append(measure.verdict("against Python", cost, python["recording"], " us"))
        if "rbspy" in medians:
            verdicts.append(peers.verdict(medians, "rbspy", 10))
        print()
    return all(verdicts)
