"""A macro and a rule whose functions take known shares of the time."""

def _count(turns):
    total = 0
    for i in range(turns):
        total += i % 7
    return total

def _join(turns):
    for _ in range(turns // 200):
        sorted([str(i) for i in range(100)])

def _large(turns):
    for _ in range(turns // 1000):
        _count(3000)  # the call of _count

def work(turns):
    _large(turns)
    _join(turns)
    _count(turns)

def _analysed(ctx):
    _large(ctx.attr.turns)

analysed = rule(implementation = _analysed, attrs = {"turns": attr.int()})
