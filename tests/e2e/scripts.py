"""What every interpreter's workload is asked: `shapes`, `shares`, `recycle` and `deep`."""

import signal

from harness import (
    Attached,
    Profile,
    assert_matches_truth,
    assert_most,
    reaches_root,
    record,
    start,
    total,
)


def script_frames(sample):
    return [frame for frame in sample.frames if not frame.binary]


def assert_stacks_are(profile, tracebacks, describe, witness, may_fail=False):
    """Below `witness`, each stack is one of the tracebacks, and each of those was seen."""
    seen = set()
    for sample in profile.samples:
        frames = script_frames(sample)
        names = [frame.name for frame in frames]
        if witness in names and not (may_fail and names[0] == "[unwind failed]"):
            seen.add(tuple(describe(frames[: names.index(witness)])))
    expected = {tuple(stack) for stack in tracebacks}
    assert seen == expected, "".join(
        f"\n{'unexpected' if stack in seen else 'missing'}: {stack}"
        for stack in sorted(seen ^ expected, key=repr)
    )


def assert_shares(command, root):
    """Returns the profile. `root` is the outermost script frame."""
    profile = record([*command, "shares", 2.2], frequency=2500)
    assert_matches_truth(profile)
    assert_most(profile.samples, lambda s: s.has(root) and reaches_root(s))
    return profile


def assert_recycled_functions_keep_their_names(command, pattern):
    profile = record([*command, "recycle"], frequency=2000)
    counts = [total(profile.having(pattern.format(number))) for number in range(40)]
    assert min(counts) > 0 and max(counts) < 35, counts  # 20 ticks each
    assert "[unknown function]" not in profile.names()


def record_midway(command, *flags, seconds=0.4):
    """For a workload that is already in its one long call."""
    workload = start(*command)
    attached = Attached("-p", workload.pid, "-F", 1000, "-d", seconds, "-o", "out.pb.gz", *flags)
    messages = attached.finish()
    workload.send_signal(signal.SIGKILL)
    return Profile("out.pb.gz", messages)


def altered_copy(path, copy, old, new):
    data = open(path, "rb").read()
    assert old in data and len(old) == len(new)
    with open(copy, "wb") as file:
        file.write(data.replace(old, new))
    return copy


def assert_native_with_one_warning(profile, warning):
    assert profile.messages.count(warning) == 1, profile.messages
    assert_most(profile.samples, lambda s: reaches_root(s) and not script_frames(s), 1)
