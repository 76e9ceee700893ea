#include "base/text.h"
#include "event/vmem/region_pieces.h"

#define NO_STACK TABLE_NONE

struct piece regions_piece_at(const struct regions *regions, u64 start, u64 end)
{
    const struct range *range = ranges_first(&regions->map, start, end);
    struct piece piece = {start, end, range && range->start <= start, {0}};

    if (piece.is_mapped)
        memcpy(&piece.region, range->value, sizeof(piece.region));
    if (range)
        piece.end = piece.is_mapped ? MIN(range->end, end) : range->start;
    return piece;
}

static void charge(struct regions *regions, const struct region *region, s64 bytes)
{
    regions->total_bytes += bytes;
    regions->committed_bytes += region->flags & AREA_ANY_ACCESS ? bytes : 0;
    if ((region->flags & (AREA_WRITE | AREA_SHARED | AREA_GROWS)) == AREA_WRITE)
        regions->data_bytes += bytes;
    ledger_charge(regions->ledger, SERIES_RESERVED,
                  (struct account_key){region->reserver, region->category}, bytes);
    if (region->flags & AREA_ANY_ACCESS)
        ledger_charge(regions->ledger, SERIES_COMMITTED,
                      (struct account_key){region->committer, region->category}, bytes);
}

void regions_unmap(struct regions *regions, u64 start, u64 end)
{
    for_each_piece (piece, regions, start, end)
        if (piece.is_mapped)
            charge(regions, &piece.region, -(s64)(piece.end - piece.start));
    ranges_clear(&regions->map, start, end);
}

void regions_put(struct regions *regions, u64 start, u64 end, struct region region)
{
    if (start >= end)
        return;
    if (!(region.flags & AREA_ANY_ACCESS))
        region.committer = NO_STACK;
    regions_unmap(regions, start, end);
    ranges_set(&regions->map, start, end, &region);
    charge(regions, &region, (s64)(end - start));
}

struct region region_new(u32 flags, u32 trace)
{
    struct region region = {0, trace, trace, CATEGORY_ANONYMOUS, flags};

    if (flags & AREA_SPECIAL)
        region.category = CATEGORY_KERNEL;
    else if ((flags & AREA_SHARED) && (flags & (AREA_FILE | AREA_WRITE)) != AREA_FILE)
        region.category = CATEGORY_SHARED;
    else if (flags & AREA_FILE)
        region.category = CATEGORY_FILE;
    else if (flags & AREA_GROWS)
        region.category = CATEGORY_STACK;
    else if (flags & AREA_EXECUTE)
        region.category = CATEGORY_JIT;
    return region;
}

void regions_protect(struct regions *regions, struct piece piece, u32 access, u32 trace)
{
    if (!(piece.region.flags & AREA_ANY_ACCESS))
        piece.region.committer = trace;
    if ((access & AREA_EXECUTE) && piece.region.category == CATEGORY_ANONYMOUS)
        piece.region.category = CATEGORY_JIT;
    piece.region.flags = (piece.region.flags & ~AREA_ANY_ACCESS) | access;
    regions_put(regions, piece.start, piece.end, piece.region);
}

void regions_init(struct regions *regions, struct ledger *ledger)
{
    *regions = (struct regions){.ledger = ledger, .map.value_size = sizeof(struct region)};
}

void regions_clear(struct regions *regions)
{
    regions_unmap(regions, 0, UINT64_MAX);
    ranges_free(&regions->map);
}

/* The page where the kernel steps over probes. A child gets its own at its first probe. */
static bool is_for_uprobes(const struct region *region)
{
    return (region->flags & (AREA_SPECIAL | AREA_ANY_ACCESS)) == (AREA_SPECIAL | AREA_EXECUTE);
}

void regions_copy(struct regions *regions, const struct regions *original, u32 trace)
{
    regions->program_break = original->program_break;
    for_each_piece (piece, original, 0, UINT64_MAX) {
        piece.region.reserver = piece.region.committer = trace;
        if (piece.is_mapped && !is_for_uprobes(&piece.region))
            regions_put(regions, piece.start, piece.end, piece.region);
    }
}

static struct region region_of_area(struct ledger *ledger, const struct area *area, u32 trace)
{
    struct region region = region_new(area->flags, trace);
    const char *given = text_starts_with(area->name, "[anon") ? strchr(area->name, ':') : NULL;

    if (area->flags & AREA_SEGMENT)
        region.attached_at = area->start - area->offset;
    if (given) {
        SCOPED char *name = alloc_printf("%.*s", (int)strcspn(given + 1, "]"), given + 1);

        region.category = ledger_category(ledger, name);
    } else if (strcmp(area->name, "[heap]") == 0) {
        region.category = CATEGORY_HEAP;
    } else if (area->is_stack) {
        region.category = CATEGORY_STACK;
    }
    return region;
}

void regions_reconcile(struct regions *regions, const struct areas *areas, u32 trace)
{
    u64 end = 0;

    regions->program_break = 0;
    array_for_each (area, &areas->all) {
        struct region seen = region_of_area(regions->ledger, area, trace);

        regions_unmap(regions, end, area->start);
        end = area->end;
        if (seen.category == CATEGORY_HEAP)
            regions->program_break = area->end;
        for_each_piece (piece, regions, area->start, area->end) {
            u32 difference = piece.region.flags ^ seen.flags;

            if (!piece.is_mapped || (difference & (AREA_SHARED | AREA_SEGMENT)) ||
                (!(seen.flags & AREA_SHARED) && (difference & AREA_FILE)))
                regions_put(regions, piece.start, piece.end, seen);
            else if (difference & AREA_ANY_ACCESS)
                regions_protect(regions, piece, seen.flags & AREA_ANY_ACCESS, trace);
        }
    }
    regions_unmap(regions, end, UINT64_MAX);
}

void regions_name(struct regions *regions, u64 start, u64 end, const char *name)
{
    for_each_piece (piece, regions, start, end) {
        struct region *region = &piece.region;

        if (!piece.is_mapped || region->category >= CATEGORY_FIRST_NAMED)
            continue;

        u32 category = ledger_category(regions->ledger, name);

        ledger_move(regions->ledger, SERIES_RESERVED,
                    (struct account_key){region->reserver, region->category}, category,
                    piece.end - piece.start);
        if (region->flags & AREA_ANY_ACCESS)
            ledger_move(regions->ledger, SERIES_COMMITTED,
                        (struct account_key){region->committer, region->category}, category,
                        piece.end - piece.start);
        region->category = category;
        ranges_set(&regions->map, piece.start, piece.end, region);
    }
}

void regions_total(const struct regions *regions, u64 bytes[MAX_CATEGORIES][GAUGE_COUNT])
{
    for_each_piece (piece, regions, 0, UINT64_MAX) {
        u64 size = piece.is_mapped ? piece.end - piece.start : 0;

        bytes[piece.region.category][SERIES_RESERVED] += size;
        bytes[piece.region.category][SERIES_COMMITTED] +=
            piece.region.flags & AREA_ANY_ACCESS ? size : 0;
    }
}

void regions_share_resident(const struct regions *regions, const struct areas *areas,
                            u64 resident[MAX_CATEGORIES])
{
    array_for_each (area, &areas->all) {
        u64 left = area->resident;

        for_each_piece (piece, regions, area->start, left ? area->end : 0) {
            u64 share = (u64)((double)left * (double)(piece.end - piece.start) /
                              (double)(area->end - piece.start));

            resident[piece.is_mapped ? piece.region.category
                                     : region_new(area->flags, 0).category] += share;
            left -= share;
        }
    }
}
