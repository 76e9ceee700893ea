/* Finds what is mapped at an address, from the kernel's own records. */
#pragma once

#include "core/base.h"

struct mapping_info {
    u64 start;
    u64 end;
    u64 file_offset; /* of `start` */
    u64 file_key;    /* 0 if no file backs it */
    u64 flags;       /* enum area_flag */
    u64 file;        /* the kernel's struct */
};

#define MAPPING_COPY_WORDS 32

/* Scratch space, which the BPF stack has no room for. */
struct mapping_scratch {
    u64 words[MAPPING_COPY_WORDS];
    u64 slot_end; /* after a search: the last address of the mapping, or of the hole */
};

/* Looks in the current process. Returns 0 if nothing is mapped there. */
int mapping_find(u64 address, struct mapping_info *mapping, struct mapping_scratch *scratch);
