#include "fuzz.h"

#include "base/log.h"

#include <stdio.h>

static const struct fuzzer *chosen;

static void look_in(const struct fuzzer *fuzzers, const char *wanted)
{
    for (const struct fuzzer *fuzzer = fuzzers; fuzzer->name; fuzzer++) {
        if (!wanted)
            puts(fuzzer->name);
        else if (strcmp(fuzzer->name, wanted) == 0)
            chosen = fuzzer;
    }
}

/* With no name, it lists them. */
int LLVMFuzzerInitialize(int *count, char ***words)
{
    const char *wanted = getenv("TRACER_FUZZER");

    (void)count, (void)words;
    look_in(parser_fuzzers, wanted);
    look_in(runtime_fuzzers, wanted);
    look_in(walker_fuzzers, wanted);
    if (!chosen)
        exit(wanted != NULL);
    return 0;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
    chosen->run(data, size);
    return 0;
}
