"""For tests/walks. StarlarkSteps.java notes the stack at each print(), and catches the error."""

def leaf(noting):
    if noting:
        print("")

def thrower(noting):
    if noting:
        print("")
    return 1 // 0

def scenario(noting):
    leaf(noting)
    thrower(noting)
