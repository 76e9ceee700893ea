/* Finds where a compiled Java frame keeps the target and the frame of a guest call. Its code has a
 * list of scopes for each call that it makes, from the innermost inlined method out.
 *
 * A target that is a constant is passed over, as user space can read it at leisure. */
#include "runtime/truffle_walker.h"

GLOBAL u64 truffle_read_number(struct capture *capture, const struct truffle_config *config)
{
    NOT_NULL(capture && config);

    struct walker *walker = walker_of(capture);
    u64 bytes = peek_bytes(capture, walker->next_byte);
    u32 number = 0;

    for (u32 i = 0; i < HOTSPOT_LONGEST_NUMBER; i++, bytes >>= 8) {
        number += ((u8)bytes - config->scopes.excluded_bytes) << HOTSPOT_NUMBER_BITS * i;
        walker->next_byte++;
        if ((u8)bytes < HOTSPOT_NUMBER_GOES_ON)
            break;
    }
    return number;
}

GLOBAL int truffle_begin_search(struct capture *capture, const struct truffle_config *config)
{
    NOT_NULL(capture && config);

    const struct hotspot_scopes *fields = &config->scopes;
    struct walker *walker = walker_of(capture);
    const struct generated_frame *frame = capture_generated_frame(capture, walker->index);
    u64 blob = frame->code, start = peek(capture, blob + config->offsets.blob_code);
    bool is_apart = config->offsets.has_offsets;
    u64 fixed = is_apart ? peek(capture, blob + fields->fixed_data) : blob;
    u32 first = peek32(capture, blob + fields->positions);
    u64 scopes = peek(capture, blob + fields->scopes);

    walker->offset = frame->address - (is_apart ? blob + (u32)start : start);
    walker->positions = fixed + first;
    walker->scopes = is_apart ? fixed + (u32)scopes : scopes;
    walker->methods = is_apart ? peek(capture, blob + fields->changing_data) : blob;
    walker->methods += peek32(capture, blob + fields->metadata);
    walker->count = walker->high =
        (peek32(capture, blob + fields->positions_end) - first) / sizeof(struct hotspot_position);
    walker->low = walker->passed = 0;
    walker->stage = STAGE_POSITIONS;
    return 0;
}

static __always_inline int end_search(struct capture *capture, u64 note)
{
    walker_of(capture)->stage = STAGE_NONE;
    return search_note(capture, call_topic(capture), note);
}

/* Halves the table, and then goes on to the first entry that has a scope, as user space does. */
static __always_inline int search_positions(struct capture *capture)
{
    struct walker *walker = walker_of(capture);
    u64 middle = walker->low < walker->high ? (walker->low + walker->high) / 2 : walker->low;
    u64 entry = walker->positions + middle * sizeof(struct hotspot_position);

    if (middle >= walker->count)
        return end_search(capture, NOTE_NO_CALL);
    if (walker->low < walker->high) {
        if ((s32)peek32(capture, entry) > (s32)walker->offset)
            walker->high = middle;
        else
            walker->low = middle + 1;
        return 0;
    }
    walker->scope = peek32(capture, entry + __builtin_offsetof(struct hotspot_position, scope));
    walker->low++;
    if (walker->scope)
        walker->stage = STAGE_SCOPES;
    return 0;
}

/* 0 for a value that has no location. */
static __always_inline u64 read_location(struct capture *capture,
                                         const struct truffle_config *config, u64 kind)
{
    u64 location = truffle_read_number(capture, config);

    return kind == HOTSPOT_VALUE_LOCATION && location < 1 << LOCATION_BITS ? location : 0;
}

/* A scope has its caller's, its method's number, its bytecode's, and where its variables are. */
static __always_inline int search_scopes(struct capture *capture,
                                         const struct truffle_config *config)
{
    struct walker *walker = walker_of(capture);

    if (!walker->scope)
        return end_search(capture, NOTE_NO_CALL);
    walker->next_byte = walker->scopes + walker->scope;
    walker->scope = truffle_read_number(capture, config);

    u64 method = truffle_read_number(capture, config);

    if (peek(capture, walker->methods + 8 * (method - 1)) != config->guest_call)
        return 0;
    truffle_read_number(capture, config);

    u64 variables = truffle_read_number(capture, config);

    walker->next_byte = walker->scopes + variables;
    truffle_read_number(capture, config);

    u64 kind = truffle_read_number(capture, config);

    if (!variables || kind == HOTSPOT_VALUE_OBJECT || walker->passed++ < walker->call)
        return 0;

    u64 target = read_location(capture, config, kind);
    u64 frame = read_location(capture, config, truffle_read_number(capture, config));

    return end_search(capture, NOTE_CALL | target << 4 | frame << (4 + LOCATION_BITS));
}

GLOBAL int truffle_search(struct capture *capture, const struct truffle_config *config)
{
    NOT_NULL(capture && config);
    return walker_of(capture)->stage == STAGE_POSITIONS ? search_positions(capture)
                                                        : search_scopes(capture, config);
}
