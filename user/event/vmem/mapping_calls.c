/* What each of the kernel's mapping calls does to an address space. */
#include "arch.h"
#include "event/vmem/region_pieces.h"

#include "base/page.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/shm.h>

static u64 round_up(u64 size, u64 unit)
{
    return (size + unit - 1) & -unit;
}

static u64 in_pages(u64 size)
{
    return round_up(size, page_size());
}

static bool is_private_anonymous(const struct region *region)
{
    return !(region->flags & (AREA_SHARED | AREA_FILE | AREA_SPECIAL));
}

/* Runtimes commit and uncommit by mapping over their reservation, which stays its maker's. */
static void map_over(struct regions *regions, u64 start, u64 end, struct region added)
{
    for_each_piece (piece, regions, start, end) {
        struct region region = added;

        if (piece.is_mapped)
            region.reserver = piece.region.reserver;
        if (piece.is_mapped && is_private_anonymous(&piece.region) &&
            is_private_anonymous(&added) &&
            (added.category == CATEGORY_ANONYMOUS || piece.region.category >= CATEGORY_FIRST_NAMED))
            region.category = piece.region.category;
        regions_put(regions, piece.start, piece.end, region);
    }
}

/* A call that fails may have unmapped what was in its way; the kernel's count tells. */
static void unmap_if_gone(struct regions *regions, const struct mapping_record *call, u64 start,
                          u64 end)
{
    u64 mapped = 0;

    for_each_piece (piece, regions, start, end)
        mapped += piece.is_mapped ? piece.end - piece.start : 0;
    if (regions->total_bytes - mapped == call->order.total_pages * page_size())
        regions_unmap(regions, start, end);
}

static void apply_mmap(struct regions *regions, const struct mapping_record *call, u32 trace)
{
    u64 options = call->arguments[3], type = options & MAP_TYPE;
    u64 huge_shift =
        (options >> MAP_HUGE_SHIFT & MAP_HUGE_MASK) ?: 2U * __builtin_ctzll(page_size()) - 3;
    u64 size =
        round_up(call->arguments[1], options & MAP_HUGETLB ? 1ULL << huge_shift : page_size());
    struct region region = region_new(
        (call->arguments[2] & AREA_ANY_ACCESS) | (options & MAP_ANONYMOUS ? 0 : AREA_FILE) |
            (type == MAP_SHARED || type == MAP_SHARED_VALIDATE ? AREA_SHARED : 0) |
            (options & MAP_GROWSDOWN ? AREA_GROWS : 0),
        trace);

    if ((options & MAP_STACK) && is_private_anonymous(&region))
        region.category = CATEGORY_STACK;
    if (call->result >= 0)
        map_over(regions, call->result, call->result + size, region);
    else if (options & MAP_FIXED)
        unmap_if_gone(regions, call, call->arguments[0], call->arguments[0] + size);
}

/* mprotect() goes from mapping to mapping, and undoes nothing at a hole or a refusal. */
static bool apply_mprotect(struct regions *regions, const struct mapping_record *call, u32 trace)
{
    u64 start = call->arguments[0], end = start + in_pages(call->arguments[1]);

    if (call->result && call->result != -ENOMEM)
        return call->result == -EINVAL || regions_piece_at(regions, start, end).end == end;
    if (call->result) {
        u64 hole = start;

        while (hole < end && regions_piece_at(regions, hole, end).is_mapped)
            hole = regions_piece_at(regions, hole, end).end;
        if (hole == end) /* it ran into a limit */
            return regions_piece_at(regions, start, end).end == end;
        end = hole;
    }
    for_each_piece (piece, regions, start, end)
        if (piece.is_mapped)
            regions_protect(regions, piece, call->arguments[2] & AREA_ANY_ACCESS, trace);
    return true;
}

/* What moves keeps its traces, and what is added is the caller's. */
static void apply_mremap(struct regions *regions, const struct mapping_record *call, u32 trace)
{
    u64 from = call->arguments[0], to = call->result, options = call->arguments[3];
    u64 old_size = in_pages(call->arguments[1]), size = in_pages(call->arguments[2]);
    u64 kept = MIN(old_size, size), tail = from + kept - (kept > 0);
    struct piece last = regions_piece_at(regions, tail, tail + 1);

    if (call->result < 0) {
        if (options & MREMAP_FIXED)
            unmap_if_gone(regions, call, call->arguments[4], call->arguments[4] + size);
        return;
    }
    regions_unmap(regions, from + kept, from + old_size);
    for_each_piece (piece, regions, from, to == from ? from : from + kept) {
        bool stays = options & MREMAP_DONTUNMAP;

        if (!piece.is_mapped)
            continue;
        if (stays)
            piece.region.reserver = piece.region.committer = trace;
        else
            regions_unmap(regions, piece.start, piece.end);
        piece.region.attached_at += piece.region.flags & AREA_SEGMENT ? to - from : 0;
        regions_put(regions, piece.start - from + to, piece.end - from + to, piece.region);
    }
    last.region.reserver = last.region.committer = trace;
    last.region.attached_at += last.region.flags & AREA_SEGMENT ? to - from : 0;
    if (last.is_mapped)
        regions_put(regions, to + kept, to + size, last.region);
}

static void apply_brk(struct regions *regions, const struct mapping_record *call, u32 trace)
{
    u64 old_end = in_pages(regions->program_break ?: call->arguments[0]);
    u64 end = in_pages(call->order.program_break);
    struct region region = region_new(AREA_READ | AREA_WRITE, trace);

    region.category = CATEGORY_HEAP;
    regions_put(regions, old_end, end, region);
    regions_unmap(regions, end, old_end);
    regions->program_break = call->order.program_break;
}

static void apply_shmat(struct regions *regions, const struct mapping_record *call, u32 trace)
{
    u64 options = call->arguments[2], total = call->order.total_pages * page_size();
    /* The size was read when the lock was gone, so the count is surer, if nothing was replaced. */
    u64 size = options & SHM_REMAP || total <= regions->total_bytes ? call->arguments[3]
                                                                    : total - regions->total_bytes;
    struct region region = region_new(
        AREA_SEGMENT | AREA_SHARED | AREA_READ | (options & SHM_RDONLY ? 0 : AREA_WRITE), trace);

    region.attached_at = call->result;
    map_over(regions, call->result, call->result + size, region);
}

static void apply_shmdt(struct regions *regions, const struct mapping_record *call)
{
    for_each_piece (piece, regions, call->arguments[0], UINT64_MAX) {
        if (piece.is_mapped && (piece.region.flags & AREA_SEGMENT) &&
            piece.region.attached_at == call->arguments[0])
            regions_unmap(regions, piece.start, piece.end);
        if (regions->total_bytes == call->order.total_pages * page_size())
            break;
    }
}

/* A kernel without CONFIG_ANON_VMA_NAME refuses the call, but the program has still said it. */
static void apply_name(struct regions *regions, const struct mapping_record *call)
{
    u64 start = call->arguments[2], end = start + in_pages(call->arguments[3]);
    char name[MAPPING_NAME_SIZE] = "";

    if (call->arguments[1] || start % page_size() || (call->result && call->result != -EINVAL))
        return;
    memcpy(name, call->name, sizeof(name) - 1);
    for_each_piece (piece, regions, start, end) {
        if (!piece.is_mapped || (piece.region.flags & (AREA_FILE | AREA_SPECIAL)))
            continue;
        piece.region.category = *name ? ledger_category(regions->ledger, name)
                                      : region_new(piece.region.flags, 0).category;
        regions_put(regions, piece.start, piece.end, piece.region);
    }
}

static void fill_holes(struct regions *regions, const struct mapping_record *call, u32 trace)
{
    for_each_piece (piece, regions, call->arguments[0], call->arguments[1])
        if (!piece.is_mapped)
            regions_put(regions, piece.start, piece.end, region_new(call->arguments[2], trace));
}

bool regions_apply(struct regions *regions, const struct mapping_record *call, u32 trace)
{
    const u64 *arguments = call->arguments;

    if (call->call == CALL_MPROTECT)
        return apply_mprotect(regions, call, trace);
    if (call->call == CALL_MMAP)
        apply_mmap(regions, call, trace);
    else if (call->call == CALL_MUNMAP && !call->result)
        regions_unmap(regions, arguments[0], arguments[0] + in_pages(arguments[1]));
    else if (call->call == CALL_MREMAP)
        apply_mremap(regions, call, trace);
    else if (call->call == CALL_BRK)
        apply_brk(regions, call, trace);
    else if (call->call == CALL_SHMAT && call->result >= 0)
        apply_shmat(regions, call, trace);
    else if (call->call == CALL_SHMDT && !call->result)
        apply_shmdt(regions, call);
    else if (call->call == CALL_NAME)
        apply_name(regions, call);
    else if (call->call == CALL_EXEC || call->call == CALL_IMPLIED)
        fill_holes(regions, call, trace);
    return true;
}
