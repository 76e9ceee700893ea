/* Walks the native stack with the tables that user space built. */
#include "walk/script.h"

GLOBAL int native_find_mapping(struct native_cursor *cursor, u64 address)
{
    NOT_NULL(cursor);
    for (u32 i = 0; i < RECENT_MAPPINGS && i < cursor->mapping_count; i++)
        if (address >= cursor->mappings[i].info.start && address < cursor->mappings[i].info.end)
            return (int)i;

    u32 index = cursor->mapping_count % RECENT_MAPPINGS;
    struct code_mapping *mapping = &cursor->mappings[index];

    if (!find_code(address, mapping, &cursor->scratch))
        return -1;
    /* The tracer is about to load the file, so the next walk must look the mapping up again. */
    if (!mapping->file_is_known)
        cursor->mappings_version = 0;
    cursor->mapping_count++;
    return (int)index;
}

/* Generated code is not executable while its compiler adds to it. */
static __always_inline bool could_be_code(const struct mapping_info *mapping,
                                          const struct registers *registers)
{
    return (mapping->flags & AREA_EXECUTE) || (!mapping->file_key && !registers->by_frame_pointer);
}

static __always_inline enum walk_status add_frame_and_step(struct capture *capture)
{
    struct native_cursor *cursor = &capture->native;

    /* A return address may be signed. */
    if (HAS_LINK_REGISTER)
        cursor->registers.pc &= walk_settings()->code_address_mask;

    u64 address = registers_code_address(&cursor->registers);
    int index = native_find_mapping(cursor, address);
    const struct code_mapping *mapping = &cursor->mappings[(u32)index % RECENT_MAPPINGS];

    if (index < 0 || !could_be_code(&mapping->info, &cursor->registers))
        return cursor->registers.by_frame_pointer ? WALK_NO_UNWIND_INFO : WALK_BAD_FRAME;
    if (capture->sample.native_count == MAX_NATIVE_FRAMES)
        return WALK_TRUNCATED;

    u64 file_key = mapping->info.file_key;
    u32 offset = address - mapping->info.start + mapping->info.file_offset;
    struct frame *frame = file_key ? capture_add_frame(capture, FRAME_FILE, file_key, offset)
                                   : capture_add_frame(capture, FRAME_ANONYMOUS, address, 0);

    frame->stack_address = cursor->registers.interrupted
                               ? IN_OWN_FRAME(cursor->registers.value[REGISTER_SP])
                               : cursor->registers.value[REGISTER_SP];
    frame->flags |= file_key && cursor->registers.is_guessed ? FRAME_GUESSED : 0;
    cursor->runtimes |= frame->runtime = mapping->file.runtimes;
    capture->sample.native_count++;
    if (!mapping->file_is_known)
        return WALK_DEFERRED;
    if (!file_key || offset - mapping->file.generated_offset < mapping->file.generated_size) {
        if (!cursor->has_generated_code)
            cursor->generated_stack_pointer = frame->stack_address;
        cursor->has_generated_code = cursor->is_in_generated_code = true;
        cursor->is_executable = mapping->info.flags & AREA_EXECUTE;
        /* The kernel's own pages, such as the one where it steps over a probe, only dispatch. */
        frame->flags |= mapping->info.flags & AREA_SPECIAL ? FRAME_DISPATCH : 0;
        return WALK_CONTINUE;
    }

    u64 key = hash_mix(file_key + mapping->file.root_node, offset);
    struct recent_rule *recent = &cursor->rules[key % RECENT_RULES];

    if (recent->key != key) {
        find_unwind_rule(mapping, offset, &recent->rule);
        recent->key = recent->rule.kind == RULE_UNDERIVED ? 0 : key;
        if (!recent->key)
            return WALK_DEFERRED;
    }
    return unwind_step(capture, &recent->rule, frame);
}

GLOBAL int native_step(struct capture *capture)
{
    NOT_NULL(capture);
    capture->sample.native_status = add_frame_and_step(capture);
    return capture->sample.native_status;
}

GLOBAL int native_leave_by_frame_pointer(struct capture *capture)
{
    const struct unwind_rule none = {.kind = RULE_NONE};

    if (capture && !capture->native.is_executable) {
        capture->sample.native_count--;
        capture->payload_size -= sizeof(struct frame);
        return WALK_BAD_FRAME;
    }

    return capture ? unwind_step(capture, &none, capture_last_native_frame(capture))
                   : WALK_BAD_FRAME;
}

#define TRY_STEP(name)                                                                             \
    config = status == WALK_NOT_FOUND && (!owners || (owners >> RUNTIME_##name & 1))               \
                 ? runtime_config_of(capture->sample.thread.image, RUNTIME_##name)                 \
                 : NULL;                                                                           \
    if (config) {                                                                                  \
        capture->script.runtime = RUNTIME_##name;                                                  \
        status = name##_step(capture, config);                                                     \
    }

/* The runtimes are called from here, to leave them the most levels of calls. */
static long native_step_loop(u32 turn __attribute__((unused)), struct capture **state)
{
    struct capture *capture = *state;
    const struct runtime_config *config;
    int status = WALK_NOT_FOUND;

    if (walk_clock_step(&capture->clock)) {
        capture->sample.native_status = WALK_TIMED_OUT;
        return 1;
    }
    if (native_step(capture) || !capture->native.is_in_generated_code)
        return capture->sample.native_status != WALK_CONTINUE;
    capture->native.is_in_generated_code = false;

    runtime_mask owners = capture_last_native_frame(capture)->runtime;

    FOR_EACH_COMPILING_RUNTIME(TRY_STEP)
    capture->sample.native_status =
        status == WALK_NOT_FOUND ? native_leave_by_frame_pointer(capture) : status;
    return capture->sample.native_status != WALK_CONTINUE;
}

GLOBAL int native_walk(struct capture *capture)
{
    NOT_NULL(capture);

    struct native_cursor *cursor = &capture->native;

    peek_forget(&capture->peeks);
    cursor->registers = capture->start.registers;
    cursor->leaf_stack_pointer = IN_OWN_FRAME(cursor->registers.value[REGISTER_SP]);
    cursor->goroutine_stack_pointer = cursor->generated_thread = 0;
    cursor->runtimes = cursor->has_generated_code = 0;
    repeat(MAX_NATIVE_FRAMES + 1, native_step_loop, &capture);
    return 0;
}
