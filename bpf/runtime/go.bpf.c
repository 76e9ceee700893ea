/* Finds a thread's goroutine, and copies its pprof labels, which may be freed at any time. */
#include "runtime/go.h"
#include "walk/script.h"

#define MAX_SLOTS 256

struct go_walker {
    u64 left; /* labels that are still to be found */
    u64 slots_seen;
    u64 place; /* the next pair of a slice, or the bucket of a map */
    u64 next_bucket;
    u64 buckets_end;
    struct function_record record;
    struct memory_piece piece;
    union {
        struct go_labels labels;
        struct text_block block;
        u8 bytes[2 * sizeof(struct text_block)];
    };
};

DEFINE_WALKER_TYPES(struct go_walker, struct go_config)

/* Go's own code has the goroutine in a register, which saves three reads. A goroutine starts with
 * its stack's bounds, and the scheduler's has no id. */
static __always_inline u64 find_goroutine(struct capture *capture, const struct go_config *layout)
{
    u64 current = capture->start.registers.value[REGISTER_GOROUTINE];
    u64 low = peek_block(capture, current), high = peek(capture, current + GOROUTINE_STACK_TOP);

    if ((low | high) % GO_SMALLEST_STACK == 0 && low &&
        capture->native.leaf_stack_pointer - low < high - low && high - low <= GO_LARGEST_STACK &&
        peek(capture, current + layout->id))
        return current;
    if (!HAS_LINK_REGISTER)
        current = peek(capture, capture->sample.thread_pointer + layout->thread_local);

    u64 machine = current ? peek(capture, current + GOROUTINE_MACHINE) : 0;

    /* C may have put the register to another use. An `m` starts with its scheduler's goroutine. */
    if (HAS_LINK_REGISTER && peek(capture, peek(capture, machine) + GOROUTINE_MACHINE) != machine)
        return 0;
    return machine ? peek(capture, machine + layout->user_goroutine) : 0;
}

GLOBAL int go_begin(struct capture *capture, const struct runtime_config *config)
{
    if (!capture || !config || !config_of(config)->id)
        return WALK_COMPLETE;

    const struct go_config *layout = config_of(config);
    struct go_walker *walker = walker_of(capture);
    u64 goroutine = find_goroutine(capture, layout);

    if (!goroutine)
        return WALK_COMPLETE;
    capture->sample.task = peek(capture, goroutine + layout->id);

    u64 labels = peek(capture, goroutine + layout->labels);
    u64 first = labels ? peek(capture, labels) : 0;

    if (!first)
        return WALK_COMPLETE;
    walker->slots_seen = walker->labels.size = walker->labels.is_cut = 0;
    walker->left = peek(capture, layout->labels_are_a_map ? first : labels + 8);
    walker->place = first;
    if (layout->labels_are_a_map) {
        walker->place = peek(capture, first + GO_MAP_BUCKETS);
        walker->next_bucket = walker->place + GO_BUCKET_SIZE;
        walker->buckets_end =
            walker->place + (GO_BUCKET_SIZE << peek8(capture, first + GO_MAP_BUCKET_BITS) % 32);
    }
    return walker->left ? WALK_CONTINUE : WALK_COMPLETE;
}

static __always_inline bool add_text(struct capture *capture, u64 string)
{
    struct go_walker *walker = walker_of(capture);
    u64 length = peek(capture, string + 8), text = peek(capture, string);
    u64 used = walker->labels.size;

    opaque(length);
    opaque(used);
    if (length > GO_MAX_TEXT || used >= sizeof(walker->labels.texts) ||
        used + 1 + length > sizeof(walker->labels.texts))
        return false;

    u8 *to = &walker->bytes[__builtin_offsetof(struct go_labels, texts) + used];

    *to = length;
    walker->labels.size += 1 + length;
    return !length || read_target(to + 1, length, text);
}

static __always_inline void add_label(struct capture *capture, u64 key, u64 value)
{
    struct go_walker *walker = walker_of(capture);
    u16 size = walker->labels.size;

    walker->left--;
    if (add_text(capture, key) && add_text(capture, value))
        return;
    walker->labels.size = size;
    walker->labels.is_cut = true;
}

static __always_inline void send_labels(struct capture *capture)
{
    struct go_walker *walker = walker_of(capture);

    walker->labels.is_cut |= walker->left > 0;

    u64 key = text_hash(RUNTIME_go, &walker->block,
                        __builtin_offsetof(struct go_labels, texts) + walker->labels.size) |
              1;

    capture->sample.labels = key;
    if (function_was_sent(key))
        return;
    walker->record = (struct function_record){.type = RECORD_FUNCTION,
                                              .runtime = RUNTIME_go,
                                              .thread = capture->sample.thread,
                                              .key = key,
                                              .address = GO_LABELS_ADDRESS};
    walker->piece = (struct memory_piece){GO_LABELS_ADDRESS, sizeof(walker->labels)};
    if (send_record(&walker->record,
                    sizeof(walker->record) + sizeof(walker->piece) + sizeof(walker->labels), false))
        function_mark_sent(key);
}

GLOBAL int go_next(struct capture *capture, const struct runtime_config *config)
{
    if (!capture || !config)
        return WALK_COMPLETE;

    struct go_walker *walker = walker_of(capture);
    u64 slot = walker->slots_seen++ % GO_BUCKET_SLOTS, place = walker->place;
    u64 key = place, value = place + GO_STRING_SIZE;
    bool is_in_use = true;

    if (config_of(config)->labels_are_a_map) {
        key = place + GO_BUCKET_KEYS + slot * GO_STRING_SIZE;
        value = place + GO_BUCKET_VALUES + slot * GO_STRING_SIZE;
        is_in_use = peek8(capture, place + slot) >= GO_SLOT_IN_USE;
        if (slot + 1 == GO_BUCKET_SLOTS)
            walker->place = peek(capture, place + GO_BUCKET_OVERFLOW);
        if (!walker->place && walker->next_bucket < walker->buckets_end) {
            walker->place = walker->next_bucket;
            walker->next_bucket += GO_BUCKET_SIZE;
        }
    } else {
        walker->place += 2 * GO_STRING_SIZE;
    }
    if (is_in_use)
        add_label(capture, key, value);
    if (walker->left && walker->place && walker->slots_seen < MAX_SLOTS)
        return WALK_CONTINUE;
    send_labels(capture);
    return WALK_COMPLETE;
}
