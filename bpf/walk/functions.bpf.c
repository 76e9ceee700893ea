/* Sends the memory that names a script function, once. */
#include "walk/script.h"

GLOBAL u64 text_hash(u64 hash, const struct text_block *text, u64 length)
{
    for (u64 i = 0; text && i < sizeof(text->words) / 8; i++) {
        /* What follows the text is left over from another. */
        if (length < 8 * (i + 1))
            return hash_mix(hash_mix(hash, text->words[i] & ((1ULL << 8 * (length % 8)) - 1)),
                            length);
        hash = hash_mix(hash, text->words[i]);
    }
    return hash;
}

/* What does not fit, or is not paged in, user space reads from the live process. */
GLOBAL int function_add_memory(struct script_cursor *cursor, u64 address, u64 size)
{
    if (!cursor || !size)
        return 0;

    u64 used = cursor->function_size;
    u64 total = sizeof(struct memory_piece) + ((size + 7) & -8ULL);

    opaque(size);
    if (size > FUNCTION_PAYLOAD_SIZE / 2 || used + total > FUNCTION_PAYLOAD_SIZE) {
        cursor->function_is_partial = true;
        return 0;
    }
    opaque(used);

    struct memory_piece *piece =
        (void *)&cursor->function_payload[used & (FUNCTION_PAYLOAD_SIZE - 8)];

    *piece = (struct memory_piece){.address = address, .size = size};
    if (read_target(piece + 1, size, address))
        cursor->function_size += total;
    else
        cursor->function_is_partial = true;
    return 0;
}

GLOBAL int function_add_facts(struct script_cursor *cursor)
{
    struct facts_piece {
        struct memory_piece piece;
        struct function_facts facts;
    } * added;
    u64 used = cursor ? cursor->function_size : FUNCTION_PAYLOAD_SIZE;

    if (!cursor || used + sizeof(*added) > FUNCTION_PAYLOAD_SIZE)
        return 0;
    opaque(used);
    added = (void *)&cursor->function_payload[used & (FUNCTION_PAYLOAD_SIZE - 8)];
    added->piece = (struct memory_piece){FUNCTION_FACTS_ADDRESS, sizeof(added->facts)};
    added->facts = cursor->facts;
    cursor->function_size += sizeof(*added);
    return 0;
}

GLOBAL int function_send(struct capture *capture, u64 key, u64 address)
{
    NOT_NULL(capture);

    struct script_cursor *cursor = &capture->script;
    u64 size = cursor->function_size;
    bool urgent = cursor->function_is_partial;

    cursor->function_size = cursor->function_is_partial = 0;
    cursor->function = (struct function_record){
        .type = RECORD_FUNCTION,
        .runtime = cursor->runtime,
        .is_partial = urgent,
        .thread = capture->sample.thread,
        .key = key,
        .address = address,
    };
    opaque(size);
    if (size > FUNCTION_PAYLOAD_SIZE ||
        !send_record(&cursor->function, sizeof(cursor->function) + size, urgent)) {
        if (KEEPS_STATISTICS && !key)
            count_lost_report();
        return 0;
    }
    return key ? function_mark_sent(key) : 0;
}
