/* A file's statically defined tracepoints, from its .note.stapsdt. */
#pragma once

#include "binary/elf_file.h"

struct usdt {
    const char *provider;
    const char *name;
    const char *arguments;
    u64 address;
    u64 semaphore; /* its address, or 0 */
};

struct usdts {
    ARRAY(struct usdt) points;
};

/* The strings point into the file. */
void usdts_read(struct usdts *usdts, const struct elf_file *file);

#define NO_REGISTER (-1)

/* value + base + index * scale; and if `is_in_memory`, what is there. */
struct usdt_argument {
    int size;
    bool is_signed;
    bool is_in_memory;
    int base; /* DWARF register numbers */
    int index;
    u64 scale;
    s64 value;
};

/* Returns null, or why there is no such argument. */
const char *usdt_argument(const char *arguments, int number, struct usdt_argument *argument);

/* Parses the one argument that `text` starts with. False if the tracer cannot read it. */
bool usdt_parse_operand(const char *text, struct usdt_argument *argument);
