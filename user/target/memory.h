/* Reads the target's memory while it runs. */
#pragma once

#include "types.h"

#include <sys/types.h>

struct memory {
    pid_t tid; /* reads fail once this thread has ended; with 0, only the pieces are read */
    /* Pieces that BPF copied, each a struct memory_piece and its bytes. They come first. */
    const void *pieces;
    size_t pieces_size;
};

bool memory_read(const struct memory *memory, u64 address, void *to, size_t size);

/* 0 if it cannot be read. */
u64 memory_word(const struct memory *memory, u64 address);
