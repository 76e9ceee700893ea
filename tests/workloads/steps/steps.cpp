/* For tests/walks: calls, a tail call, a jump and an exception, with frames for tracer.h. The first
 * turn notes those frames, and the second is stepped through. */
#include "../workload.h"
#include "tracer.h"

#include <csetjmp>
#include <string>
#include <unistd.h>
#include <vector>

static std::vector<std::pair<const char *, int>> frames;
static std::string stacks;
static bool noting;
static jmp_buf landing;

static void note()
{
    stacks += stacks.empty() ? "[[" : ", [";
    for (auto &frame : frames)
        stacks += std::string("[\"") + frame.first + "\", " + std::to_string(frame.second) + "],";
    stacks.back() = ']';
}

struct Frame {
    __attribute__((always_inline)) Frame(const char *name, int line)
    {
        tracer_push(name, "steps.cpp", line);
        if (noting)
            frames.emplace_back(name, line), note();
    }

    __attribute__((always_inline)) ~Frame()
    {
        tracer_pop();
        if (noting)
            frames.pop_back(), note();
    }
};

#define FRAME() Frame frame(__func__, __LINE__)

KEEP static int leaf(const void *left, const void *right)
{
    FRAME();
    return *(const int *)left - *(const int *)right;
}

KEEP static void sort_by_tail_call(int *pair)
{
    qsort(pair, 2, sizeof(*pair), leaf);
}

KEEP static void thrower()
{
    FRAME();
    throw 1;
}

KEEP static void jumper(int size)
{
    volatile char *room = (char *)alloca(size);

    room[0] = 1;
    _longjmp(landing, room[0]);
}

KEEP static void middle()
{
    alignas(64) int pair[] = {2, 1};

    FRAME();
    sort_by_tail_call(pair);
    thrower();
}

KEEP static void scenario()
{
    FRAME();
    try {
        middle();
    } catch (int size) {
        if (!_setjmp(landing))
            jumper(size);
    }
}

int main()
{
    char byte;

    noting = true;
    FRAME();
    scenario();
    noting = false;
    printf("ready\n%s]\n", stacks.c_str());
    fflush(stdout);
    if (read(0, &byte, 1) == 1)
        scenario();
    return read(0, &byte, 1) < 0;
}
