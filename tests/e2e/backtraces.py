"""Compares a profile of a script's `shapes` with the backtraces that the script printed."""

import re

from scripts import assert_stacks_are


def assert_stacks_are_rubys(profile, variant):
    assert len(profile.truth) == 13
    has_owners = variant[:3] in ("3.4", "4.0")

    # A backtrace gives a built-in method its caller's place.
    built_in = {
        f.name
        for s in profile.samples
        for f in s.frames
        if not f.file or f.file.startswith("<internal")
    }
    plain = (lambda name: name) if has_owners else (lambda name: re.sub(r"[\w:]+[#.]", "", name))

    def entry(name, file, line):
        return (name,) if name in map(plain, built_in) else (name, file, line)

    assert_stacks_are(
        profile,
        [[entry(*place) for place in backtrace] for backtrace in profile.truth],
        lambda frames: [entry(plain(f.name), f.file, f.line) for f in frames[:-1]],
        "Object#burn",
        may_fail="yjit" in variant,
    )


def as_stack(backtrace):
    """Each entry names a function, and has the place that it was called from."""
    stack, name = [], "{main}"
    for call in backtrace[::-1]:
        stack.append((name, call.get("file", ""), call.get("line", 0)))
        owner = call.get("class", "").partition("\0")[0]
        name = f"{owner}::{call['function']}" if owner else call["function"]
    return stack


def assert_stacks_are_phps(profile):
    assert len(profile.truth) == 12
    assert profile.having("{main}", "shapes", "require(part.php)", "witness")
    assert_stacks_are(
        profile,
        [as_stack(backtrace) for backtrace in profile.truth],
        lambda frames: [(f.name.replace("(part.php)", ""), f.file, f.line) for f in frames[:-1]],
        "burn",
    )
