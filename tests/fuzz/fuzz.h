/* One program holds every fuzzer. TRACER_FUZZER names the one to run. */
#pragma once

#include "binary/elf_file.h"
#include "target/memory.h"

struct fuzzer {
    const char *name;
    void (*run)(const u8 *data, size_t size);
};

/* Each ends with a null name. */
extern const struct fuzzer parser_fuzzers[], runtime_fuzzers[], walker_fuzzers[];

/* The input as a target's memory, from address 0. It lasts as long as `pieces`. */
struct memory fuzz_memory(const u8 *data, size_t size, struct buffer *pieces);
