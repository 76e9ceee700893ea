#include "collect/regions.h"

#include "arch.h"
#include "base/text.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/shm.h>

#define DEFAULT_HUGE_PAGE_SHIFT 21
#define NO_STACK TABLE_NONE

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

static struct piece piece_at(const struct regions *regions, u64 start, u64 end)
{
    const struct range *range = ranges_first(&regions->map, start, end);
    struct piece piece = {start, end, range && range->start <= start, {0}};

    if (piece.is_mapped)
        memcpy(&piece.region, range->value, sizeof(piece.region));
    if (range)
        piece.end = piece.is_mapped ? MIN(range->end, end) : range->start;
    return piece;
}

/* The body may change the regions. */
#define for_each_piece(piece, regions, from, to)                                                   \
    for (struct piece piece = piece_at(regions, from, to); (piece).start < (to);                   \
         (piece) = piece_at(regions, (piece).end, to))

static u64 round_up(u64 size, u64 unit)
{
    return (size + unit - 1) & -unit;
}

static u64 in_pages(u64 size)
{
    return round_up(size, TARGET_PAGE_SIZE);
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

static void unmap(struct regions *regions, u64 start, u64 end)
{
    for_each_piece (piece, regions, start, end)
        if (piece.is_mapped)
            charge(regions, &piece.region, -(s64)(piece.end - piece.start));
    ranges_clear(&regions->map, start, end);
}

static void put(struct regions *regions, u64 start, u64 end, struct region region)
{
    if (start >= end)
        return;
    if (!(region.flags & AREA_ANY_ACCESS))
        region.committer = NO_STACK;
    unmap(regions, start, end);
    ranges_set(&regions->map, start, end, &region);
    charge(regions, &region, (s64)(end - start));
}

static struct region new_region(u32 flags, u32 stack)
{
    struct region region = {0, stack, stack, CATEGORY_ANONYMOUS, flags};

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
        put(regions, piece.start, piece.end, region);
    }
}

/* A call that fails may have unmapped what was in its way; the kernel's count tells. */
static void unmap_if_gone(struct regions *regions, const struct mapping_record *call, u64 start,
                          u64 end)
{
    u64 mapped = 0;

    for_each_piece (piece, regions, start, end)
        mapped += piece.is_mapped ? piece.end - piece.start : 0;
    if (regions->total_bytes - mapped == call->order.total_pages * TARGET_PAGE_SIZE)
        unmap(regions, start, end);
}

static void apply_mmap(struct regions *regions, const struct mapping_record *call, u32 stack)
{
    u64 options = call->arguments[3], type = options & MAP_TYPE;
    u64 huge_shift = (options >> MAP_HUGE_SHIFT & MAP_HUGE_MASK) ?: DEFAULT_HUGE_PAGE_SHIFT;
    u64 size =
        round_up(call->arguments[1], options & MAP_HUGETLB ? 1ULL << huge_shift : TARGET_PAGE_SIZE);
    struct region region = new_region(
        (call->arguments[2] & AREA_ANY_ACCESS) | (options & MAP_ANONYMOUS ? 0 : AREA_FILE) |
            (type == MAP_SHARED || type == MAP_SHARED_VALIDATE ? AREA_SHARED : 0) |
            (options & MAP_GROWSDOWN ? AREA_GROWS : 0),
        stack);

    if ((options & MAP_STACK) && is_private_anonymous(&region))
        region.category = CATEGORY_STACK;
    if (call->result >= 0)
        map_over(regions, call->result, call->result + size, region);
    else if (options & MAP_FIXED)
        unmap_if_gone(regions, call, call->arguments[0], call->arguments[0] + size);
}

static void protect(struct regions *regions, struct piece piece, u32 access, u32 stack)
{
    if (!(piece.region.flags & AREA_ANY_ACCESS))
        piece.region.committer = stack;
    if ((access & AREA_EXECUTE) && piece.region.category == CATEGORY_ANONYMOUS)
        piece.region.category = CATEGORY_JIT;
    piece.region.flags = (piece.region.flags & ~AREA_ANY_ACCESS) | access;
    put(regions, piece.start, piece.end, piece.region);
}

/* It goes from mapping to mapping, and what it has done stays when it meets a hole or a refusal. */
static bool apply_mprotect(struct regions *regions, const struct mapping_record *call, u32 stack)
{
    u64 start = call->arguments[0], end = start + in_pages(call->arguments[1]);

    if (call->result && call->result != -ENOMEM)
        return call->result == -EINVAL || piece_at(regions, start, end).end == end;
    if (call->result) {
        u64 hole = start;

        while (hole < end && piece_at(regions, hole, end).is_mapped)
            hole = piece_at(regions, hole, end).end;
        if (hole == end) /* it ran into a limit */
            return piece_at(regions, start, end).end == end;
        end = hole;
    }
    for_each_piece (piece, regions, start, end)
        if (piece.is_mapped)
            protect(regions, piece, call->arguments[2] & AREA_ANY_ACCESS, stack);
    return true;
}

/* What moves keeps its stacks, and what is added is the caller's. */
static void apply_mremap(struct regions *regions, const struct mapping_record *call, u32 stack)
{
    u64 from = call->arguments[0], to = call->result, options = call->arguments[3];
    u64 old_size = in_pages(call->arguments[1]), size = in_pages(call->arguments[2]);
    u64 kept = MIN(old_size, size), tail = from + kept - (kept > 0);
    struct piece last = piece_at(regions, tail, tail + 1);

    if (call->result < 0) {
        if (options & MREMAP_FIXED)
            unmap_if_gone(regions, call, call->arguments[4], call->arguments[4] + size);
        return;
    }
    unmap(regions, from + kept, from + old_size);
    for_each_piece (piece, regions, from, to == from ? from : from + kept) {
        bool stays = options & MREMAP_DONTUNMAP;

        if (!piece.is_mapped)
            continue;
        if (stays)
            piece.region.reserver = piece.region.committer = stack;
        else
            unmap(regions, piece.start, piece.end);
        piece.region.attached_at += piece.region.flags & AREA_SEGMENT ? to - from : 0;
        put(regions, piece.start - from + to, piece.end - from + to, piece.region);
    }
    last.region.reserver = last.region.committer = stack;
    last.region.attached_at += last.region.flags & AREA_SEGMENT ? to - from : 0;
    if (last.is_mapped)
        put(regions, to + kept, to + size, last.region);
}

static void apply_brk(struct regions *regions, const struct mapping_record *call, u32 stack)
{
    u64 old_end = in_pages(regions->program_break ?: call->arguments[0]);
    u64 end = in_pages(call->order.program_break);
    struct region region = new_region(AREA_READ | AREA_WRITE, stack);

    region.category = CATEGORY_HEAP;
    put(regions, old_end, end, region);
    unmap(regions, end, old_end);
    regions->program_break = call->order.program_break;
}

static void apply_shmat(struct regions *regions, const struct mapping_record *call, u32 stack)
{
    u64 options = call->arguments[2], total = call->order.total_pages * TARGET_PAGE_SIZE;
    /* The size was read when the lock was gone, so the count is surer, if nothing was replaced. */
    u64 size = options & SHM_REMAP || total <= regions->total_bytes ? call->arguments[3]
                                                                    : total - regions->total_bytes;
    struct region region = new_region(
        AREA_SEGMENT | AREA_SHARED | AREA_READ | (options & SHM_RDONLY ? 0 : AREA_WRITE), stack);

    region.attached_at = call->result;
    map_over(regions, call->result, call->result + size, region);
}

static void apply_shmdt(struct regions *regions, const struct mapping_record *call)
{
    for_each_piece (piece, regions, call->arguments[0], UINT64_MAX) {
        if (piece.is_mapped && (piece.region.flags & AREA_SEGMENT) &&
            piece.region.attached_at == call->arguments[0])
            unmap(regions, piece.start, piece.end);
        if (regions->total_bytes == call->order.total_pages * TARGET_PAGE_SIZE)
            break;
    }
}

/* A kernel without CONFIG_ANON_VMA_NAME refuses the call, but the program has still said it. */
static void apply_name(struct regions *regions, const struct mapping_record *call)
{
    u64 start = call->arguments[2], end = start + in_pages(call->arguments[3]);
    char name[MAPPING_NAME_SIZE] = "";

    if (call->arguments[1] || start % TARGET_PAGE_SIZE || (call->result && call->result != -EINVAL))
        return;
    memcpy(name, call->name, sizeof(name) - 1);
    for_each_piece (piece, regions, start, end) {
        if (!piece.is_mapped || (piece.region.flags & (AREA_FILE | AREA_SPECIAL)))
            continue;
        piece.region.category = *name ? ledger_category(regions->ledger, name)
                                      : new_region(piece.region.flags, 0).category;
        put(regions, piece.start, piece.end, piece.region);
    }
}

static void fill_holes(struct regions *regions, const struct mapping_record *call, u32 stack)
{
    for_each_piece (piece, regions, call->arguments[0], call->arguments[1])
        if (!piece.is_mapped)
            put(regions, piece.start, piece.end, new_region(call->arguments[2], stack));
}

bool regions_apply(struct regions *regions, const struct mapping_record *call, u32 stack)
{
    const u64 *arguments = call->arguments;

    if (call->call == CALL_MPROTECT)
        return apply_mprotect(regions, call, stack);
    if (call->call == CALL_MMAP)
        apply_mmap(regions, call, stack);
    else if (call->call == CALL_MUNMAP && !call->result)
        unmap(regions, arguments[0], arguments[0] + in_pages(arguments[1]));
    else if (call->call == CALL_MREMAP)
        apply_mremap(regions, call, stack);
    else if (call->call == CALL_BRK)
        apply_brk(regions, call, stack);
    else if (call->call == CALL_SHMAT && call->result >= 0)
        apply_shmat(regions, call, stack);
    else if (call->call == CALL_SHMDT && !call->result)
        apply_shmdt(regions, call);
    else if (call->call == CALL_NAME)
        apply_name(regions, call);
    else if (call->call == CALL_EXEC || call->call == CALL_IMPLIED)
        fill_holes(regions, call, stack);
    return true;
}

void regions_init(struct regions *regions, struct ledger *ledger)
{
    *regions = (struct regions){.ledger = ledger, .map.value_size = sizeof(struct region)};
}

void regions_clear(struct regions *regions)
{
    unmap(regions, 0, UINT64_MAX);
    ranges_free(&regions->map);
}

void regions_copy(struct regions *regions, const struct regions *original, u32 stack)
{
    regions->program_break = original->program_break;
    for_each_piece (piece, original, 0, UINT64_MAX) {
        piece.region.reserver = piece.region.committer = stack;
        if (piece.is_mapped)
            put(regions, piece.start, piece.end, piece.region);
    }
}

static struct region region_of_area(struct ledger *ledger, const struct area *area, u32 stack)
{
    struct region region = new_region(area->flags, stack);
    const char *given = text_starts_with(area->name, "[anon") ? strchr(area->name, ':') : NULL;

    if (area->flags & AREA_SEGMENT)
        region.attached_at = area->start - area->offset;
    if (given) {
        char *name = alloc_printf("%.*s", (int)strcspn(given + 1, "]"), given + 1);

        region.category = ledger_category(ledger, name);
        free(name);
    } else if (strcmp(area->name, "[heap]") == 0) {
        region.category = CATEGORY_HEAP;
    } else if (area->is_stack) {
        region.category = CATEGORY_STACK;
    }
    return region;
}

void regions_reconcile(struct regions *regions, const struct areas *areas, u32 stack)
{
    u64 end = 0;

    regions->program_break = 0;
    array_for_each (area, &areas->all) {
        struct region seen = region_of_area(regions->ledger, area, stack);

        unmap(regions, end, area->start);
        end = area->end;
        if (seen.category == CATEGORY_HEAP)
            regions->program_break = area->end;
        for_each_piece (piece, regions, area->start, area->end) {
            u32 difference = piece.region.flags ^ seen.flags;

            if (!piece.is_mapped || (difference & (AREA_SHARED | AREA_SEGMENT)) ||
                (!(seen.flags & AREA_SHARED) && (difference & AREA_FILE)))
                put(regions, piece.start, piece.end, seen);
            else if (difference & AREA_ANY_ACCESS)
                protect(regions, piece, seen.flags & AREA_ANY_ACCESS, stack);
        }
    }
    unmap(regions, end, UINT64_MAX);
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
                                     : new_region(area->flags, 0).category] += share;
            left -= share;
        }
    }
}
