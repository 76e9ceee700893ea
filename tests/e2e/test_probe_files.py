"""Probe files as people save them, and with mistakes."""

import re
from pathlib import Path

import pytest
from harness import build, sh, tracer
from probing import FRAMES

CLEAN = (
    "[runtime]\nname = calc\n\n"
    + FRAMES["auto"]
    + "\n[counter entered]\nat = usdt:calc:enter\nadd = 2 * (3 - 1) + -1\n"
)


def run(content, case="stray_return"):
    Path("calc.ini").write_bytes(content if isinstance(content, bytes) else content.encode())
    return tracer(
        "--probes",
        "calc.ini",
        "-e",
        "calls",
        "-o",
        "-",
        "--format",
        "folded",
        "--",
        build("calc_events.c"),
        case,
    )


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        re.sub(
            r"calc_call|entered|\w+",
            lambda word: word[0] if word[0] in ("calc_call", "entered") else word[0].upper(),
            CLEAN,
        ),
        each_line(lambda line: "\t " + re.sub(r"([][:()])", r" \1 ", line) + "  "),
        CLEAN.replace(" = ", "=").replace(" + ", "+"),
        CLEAN.replace(" ", "\u00a0"),
        re.sub(r"= (.*)", r'= "\1"', CLEAN),
        re.sub(r"= (.*)", r"= '\1' ; it's quoted", CLEAN),
        re.sub(r"= (.*)", r"= “\1”", CLEAN),
        each_line(lambda line: line + " ; comment = [x]"),
        each_line(lambda line: line + " # comment"),
        CLEAN + "\n[alloc]\nat = uprobe:calc_alloc\nsize = arg1\naddress = retval\n",
    ],
    ids=range(15),
)
def test_ways_of_saving_mean_the_same(content):
    result = run(content)
    assert result.stdout.endswith("after 1\nstray_return 1\nstray_return;after 2\n"), result.stderr
    assert re.search(r"^ +12  entered$", result.stderr, re.M)


@pytest.mark.parametrize(
    "old, new, line, cause",
    [
        ("[frame]", "[fram]", 4, "did you mean frame"),
        ("[frame]", "[frame", 4, "does not end with ']'"),
        ("[runtime]\n", "", 1, "before any section"),
        ("enter = uprobe", "entre = uprobe", 5, "did you mean enter"),
        ("uprobe:calc_call", "calc_call", 5, "not a point"),
        ("uprobe:calc_call", "uprobe:calc_cal", 5, "did you mean calc_call"),
        ("uprobe:calc_call", "uprobe:0x1", 5, "shows a function there"),
        ("usdt:calc:enter", "usdt:calc:entre", 12, "did you mean calc:enter"),
        ("return = auto\n", "", 4, "no 'return'"),
        ("return = auto", "return auto", 6, "KEY = VALUE"),
        ("return = auto", "return =", 6, "no value"),
        ("return = auto", "return = auto\nreturn = auto", 7, "already given on line 6"),
        ("return = auto", "return = auto\ndepth = 1", 7, "no use"),
        ("str(u64(arg0 + 8))", "str(u64(arg0 + 8)", 7, "')' is missing"),
        ("str(u64(arg0 + 8))", "u64(arg0)", 7, "text is needed"),
        ("arg0 + 16", "arg9 + 16", 8, "'arg9' is not known"),
        ("arg0 + 24", "arg0 / 24", 9, "expected before '/ 24)'"),
        ("arg0 + 24", "arg0 + 2x", 9, "not a number"),
        ("arg0 + 24", "retval", 9, "retval is not known yet"),
        ("arg0 + 24", "(" * 500 + "1" + ")" * 500, 9, "nests"),
        ("arg0 + 24", "+".join(map(str, range(200))), 9, "steps"),
        ("2 * (3 - 1)", "arg3", 13, "fewer arguments"),
        ("[counter entered]", "[frame]", 11, "repeats the one on line 4"),
        ("[counter entered]", "[counter]", 11, "no name"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_gives_file_line_and_cause(old, new, line, cause):
    result = run(CLEAN.replace(old, new))
    assert result.returncode in (1, 2) and result.stdout == ""
    assert result.stderr.startswith(f"tracer: error: calc.ini:{line}: ") and cause in result.stderr
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "path, cause",
    [
        ("missing.ini", "No such file"),
        (".", "Is a directory"),
        ("/bin/true", "not text"),
        ("/dev/zero", "too large"),
    ],
)
def test_what_is_no_probe_file(path, cause):
    result = tracer("--probes", path, "--", "true")
    assert result.returncode == 2 and cause in result.stderr


def test_only_the_start_of_an_instruction_can_be_probed():
    listing = sh(
        "objdump", "-d", "--disassemble=calc_call", "--no-show-raw-insn", build("calc_events.c")
    )
    starts = [int(address, 16) for address in re.findall(r"^ +(\w+):\t", listing, re.M)]
    inside = next(address for address in range(starts[0], starts[-1]) if address not in starts)
    counter = "[counter hits]\nat = uprobe:{:#x}\n" + FRAMES["hooks"]
    assert re.search(r"^ +4  hits$", run(counter.format(starts[1])).stderr, re.M)
    refused = run(counter.format(inside))
    assert refused.stdout == "" and "calc.ini:2: " in refused.stderr
    assert "not the start of an instruction" in refused.stderr


@pytest.mark.parametrize(
    "expression, value",
    [
        ("7 - 2 - 1 + 2 * 3 * 2", 16),
        ("0xff & 0x0f == 15", 1),
        ("1 != 1 ? u64(0) : 5", 5),
        ("0 ? 1 : 0 ? 2 : 3", 3),
        ("u8(u64(arg0 + 8) + 1)", ord("f")),
        ("twice + u8(name) + twice", 4 + ord("a")),
        ("u16(name + 1) + u8(name + 1) - 1", ord("t") * 256 + 2 * ord("f") - 1),
    ],
)
def test_expressions(expression, value):
    result = run(
        FRAMES["hooks"] + "[counter value]\nat = uprobe:calc_enter\nlet twice = 2\n"
        f"let name = u64(arg0 + 8)\nadd = {expression}\n",
        case="none",
    )
    assert re.search(rf"^ +{value:,}  value$", result.stderr, re.M), result.stderr


def test_a_string_with_a_length():
    result = run(FRAMES["auto"].replace("str(u64(arg0 + 8))", "str(u64(arg0 + 8), 3)"))
    assert result.stdout.endswith("aft 1\nstr 1\nstr;aft 2\n")
