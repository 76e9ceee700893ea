"""Work that a timer starts, sampled at the default rate."""

from harness import build, record

FREQUENCY = 99
PERIODS_US = {"1 s": 1e6, "100 ms": 1e5, "33 Hz": 1e6 / 33, "one period": 1e6 / FREQUENCY}


def deviations(period_us, seconds, seed):
    """How far each job and the total are from the truth, in standard deviations of a count."""
    command = [build("timers.c"), period_us, period_us / 8, seconds, seed]
    profile = record(command, frequency=FREQUENCY)
    assert "more than sampling noise" not in profile.messages
    return {
        name: (profile.seconds(name) - used) * FREQUENCY / (used * FREQUENCY) ** 0.5
        for name, used in profile.truth.items()
    }
