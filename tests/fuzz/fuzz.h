/* One program holds every fuzzer. TRACER_FUZZER names the one to run. */
#pragma once

#include "binary/elf_file.h"

struct fuzzer {
    const char *name;
    void (*run)(const u8 *data, size_t size);
};

extern const struct fuzzer parser_fuzzers[], runtime_fuzzers[]; /* each ends with a null name */
