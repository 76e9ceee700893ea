/* Walks the native stack with the tables that user space built from .eh_frame. */
#include "walk/script.h"

#define NO_WINDOW 8

volatile u64 removed_files;

DEFINE_HASH(files, u64, struct file_state, MAX_FILES);
DEFINE_HASH(unwind_nodes, u32, struct unwind_node, MAX_UNWIND_NODES);
DEFINE_ARRAY(unwind_rules, BPF_MAP_TYPE_ARRAY, struct unwind_rule, MAX_UNWIND_RULES);

GLOBAL int native_read_word(struct unwind_memory *memory, u64 address, u64 *word)
{
    u64 window = address & -(u64)STACK_WINDOW_SIZE;

    if (!memory || !word)
        return 0;
    if (address % 8)
        return read_target(word, sizeof(*word), address);
    memory->window_address = NO_WINDOW;
    if (!read_target(memory->window, STACK_WINDOW_SIZE, window))
        return 0;
    memory->window_address = window;
    *word = memory->window[address % STACK_WINDOW_SIZE / 8];
    return 1;
}

SHARED_INLINE bool unwind_read(struct unwind_memory *memory, u64 address, u64 *word)
{
    if ((address & ~(STACK_WINDOW_SIZE - 8ULL)) == memory->window_address) {
        *word = memory->window[address % STACK_WINDOW_SIZE / 8];
        return true;
    }
    *word = 0;
    return native_read_word(memory, address, word);
}

#include "unwind_step.h"

/* The value of the last row that starts at or before `offset`. */
GLOBAL u32 native_search_node(u32 node_id, u32 offset)
{
    struct unwind_node *node = bpf_map_lookup_elem(&unwind_nodes, &node_id);
    u64 low = 0, count = UNWIND_NODE_ROWS;

    if (!node)
        return 0;
#pragma unroll
    for (int step = 0; step < UNWIND_NODE_STEPS; step++) {
        u64 half = count / 2;
        u64 above = (u64)offset - node->rows[low + half].offset;

        /* Without a branch, or the verifier follows all 512 ways through the search. */
        opaque(above);
        low += half * (~above >> 63);
        count -= half;
    }
    opaque(low);
    return low < UNWIND_NODE_ROWS ? node->rows[low].value : 0;
}

GLOBAL int native_search_table(const struct file_state *file, u32 offset, struct unwind_rule *rule)
{
    if (!file || !rule)
        return 0;

    u32 value = file->root_node;

    for (int level = 0; level < UNWIND_MAX_DEPTH && level < file->depth; level++)
        value = native_search_node(value, offset);

    const struct unwind_rule *found = bpf_map_lookup_elem(&unwind_rules, &value);

    *rule = found ? *found : (struct unwind_rule){0};
    return 0;
}

/* The index in `mappings` of the one at `address`, or -1 if there is none. */
GLOBAL int native_find_mapping(struct native_cursor *cursor, u64 address)
{
    if (!cursor)
        return -1;
    for (u32 i = 0; i < RECENT_MAPPINGS && i < cursor->mapping_count; i++)
        if (address >= cursor->mappings[i].info.start && address < cursor->mappings[i].info.end)
            return (int)i;

    u32 index = cursor->mapping_count % RECENT_MAPPINGS;
    struct code_mapping *mapping = &cursor->mappings[index];

    if (!mapping_find(address, &mapping->info, &cursor->scratch))
        return -1;

    u64 key = mapping->info.file_key;
    const struct file_state *file = bpf_map_lookup_elem(&files, &key);

    mapping->file = file ? *file : (struct file_state){0};
    mapping->file_is_known = file || !key;
    /* The tracer is about to load it. */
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

GLOBAL int native_leave_frame(struct native_cursor *cursor, const struct unwind_rule *rule,
                              struct frame *frame)
{
    if (!cursor || !rule || !frame)
        return WALK_BAD_FRAME;
    return unwind_step(&cursor->memory, &cursor->registers, rule, frame,
                       cursor->first_stack_pointer);
}

static __always_inline enum walk_status add_frame_and_step(struct capture *capture)
{
    struct native_cursor *cursor = &capture->native;
    u64 address = unwind_lookup_address(&cursor->registers);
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

    frame->stack_address = cursor->registers.value[REGISTER_SP];
    cursor->runtimes |= frame->runtime = mapping->file.runtimes;
    capture->sample.native_count++;
    if (!mapping->file_is_known)
        return WALK_DEFERRED;
    if (!file_key) {
        if (!cursor->has_generated_code)
            cursor->generated_stack_pointer = frame->stack_address;
        cursor->has_generated_code = cursor->is_in_generated_code = true;
        cursor->is_executable = mapping->info.flags & AREA_EXECUTE;
        /* As the page where the kernel steps over a probe. */
        frame->flags |= mapping->info.flags & AREA_SPECIAL ? FRAME_DISPATCH : 0;
        return WALK_CONTINUE;
    }

    u64 key = (u64)mapping->file.root_node << 32 | offset;
    struct recent_rule *recent = &cursor->rules[key % RECENT_RULES];

    if (recent->key != key) {
        native_search_table(&mapping->file, offset, &recent->rule);
        recent->key = key;
    }
    return native_leave_frame(cursor, &recent->rule, frame);
}

GLOBAL int native_step(struct capture *capture)
{
    if (!capture)
        return WALK_BAD_FRAME;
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

    return capture ? native_leave_frame(&capture->native, &none, capture_last_native_frame(capture))
                   : WALK_BAD_FRAME;
}

#define TRY_STEP(name)                                                                             \
    config = status == WALK_NOT_FOUND                                                              \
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
    FOR_EACH_COMPILING_RUNTIME(TRY_STEP)
    capture->sample.native_status =
        status == WALK_NOT_FOUND ? native_leave_by_frame_pointer(capture) : status;
    return capture->sample.native_status != WALK_CONTINUE;
}

/* A perf map has no times. Its length tells which of its entries were there at the sample. */
static __always_inline void measure_perf_map(struct capture *capture)
{
    u64 image = capture->sample.thread.image;
    struct inode **known = bpf_map_lookup_elem(&perf_maps, &image);
    struct inode *inode = known ? *known : NULL;

    if (inode) {
        capture->sample.perf_map_size = BPF_CORE_READ(inode, i_size);
        capture->hash = hash_mix(capture->hash, capture->sample.perf_map_size);
    }
}

GLOBAL int native_walk(struct capture *capture)
{
    if (!capture)
        return 0;

    struct native_cursor *cursor = &capture->native;

    cursor->memory.window_address = NO_WINDOW;
    cursor->leaf_stack_pointer = cursor->registers.value[REGISTER_SP];
    cursor->registers.is_at_entry = capture->sample.flags & SAMPLE_AT_ENTRY;
    cursor->leaf = cursor->registers;
    cursor->runtimes = cursor->has_generated_code = 0;
    bpf_loop(MAX_NATIVE_FRAMES + 1, native_step_loop, &capture, 0);
    if (cursor->has_generated_code)
        measure_perf_map(capture);
    return 0;
}

/* Page by page, because one that was never touched cannot be read. It is sent as zeros. */
GLOBAL int native_copy_page(struct capture *capture)
{
    if (!capture)
        return 1;

    struct native_cursor *cursor = &capture->native;
    u64 size = TARGET_PAGE_SIZE - cursor->copy_address % TARGET_PAGE_SIZE;

    if (cursor->copy_address >= cursor->copy_end || walk_clock_step(&capture->clock) ||
        capture->payload_size + size > SAMPLE_PAYLOAD_SIZE)
        return 1;
    opaque(size);
    if (size > TARGET_PAGE_SIZE)
        return 1;
    read_target(capture_end(capture), size, cursor->copy_address);
    capture->payload_size += size;
    cursor->copy_address += size;
    return 0;
}

DEFINE_LOOP(native_copy_loop, struct capture, native_copy_page)

/* Appends what user space needs to finish a deferred walk, if the ring can spare the room. */
GLOBAL int native_copy_stack(struct capture *capture)
{
    struct mapping_info stack = {0};

    if (!capture)
        return 0;

    struct native_cursor *cursor = &capture->native;
    struct stack_copy *copy = capture_end(capture);
    u64 sp = cursor->registers.value[REGISTER_SP] & -8ULL;

    copy->registers = cursor->registers;
    copy->first_stack_pointer = cursor->first_stack_pointer;
    copy->address = cursor->copy_address = sp - RED_ZONE_SIZE;
    capture->payload_size += sizeof(*copy);
    if (!ring_is_nearly_full() && mapping_find(sp, &stack, &cursor->scratch)) {
        /* Above a main thread's frames lie only its arguments and environment. */
        cursor->copy_end = cursor->first_stack_pointer - sp < stack.end - sp
                               ? cursor->first_stack_pointer
                               : stack.end;
        bpf_loop(SAMPLE_PAYLOAD_SIZE / TARGET_PAGE_SIZE + 1, native_copy_loop, &capture, 0);
    }
    copy->size = cursor->copy_address - copy->address;
    return 0;
}
