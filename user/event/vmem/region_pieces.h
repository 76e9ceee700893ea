/* Shared by the files that implement regions.h. */
#pragma once

#include "event/vmem/regions.h"

struct region {
    u64 attached_at; /* a segment's: where its first byte would be */
    u32 reserver;
    u32 committer;
    u32 category;
    u32 flags;
};

/* A stretch of addresses that is all one region, or all unmapped. */
struct piece {
    u64 start;
    u64 end;
    bool is_mapped;
    struct region region;
};

struct piece regions_piece_at(const struct regions *regions, u64 start, u64 end);

/* The body may change the regions. */
#define for_each_piece(piece, regions, from, to)                                                   \
    for (struct piece piece = regions_piece_at(regions, from, to); (piece).start < (to);           \
         (piece) = regions_piece_at(regions, (piece).end, to))

struct region region_new(u32 flags, u32 trace);
void regions_put(struct regions *regions, u64 start, u64 end, struct region region);
void regions_unmap(struct regions *regions, u64 start, u64 end);
void regions_protect(struct regions *regions, struct piece piece, u32 access, u32 trace);
