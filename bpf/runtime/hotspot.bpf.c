/* Steps over the frames of HotSpot's generated code, and turns each into a script frame.
 *
 * The interpreter keeps a frame pointer. Compiled code does not, but its frame has one size, which
 * its blob in the code cache tells. Only the innermost frame can be half built, and each
 * architecture has its own way out of that. */
#include "runtime/hotspot_walker.h"

#define MAX_SEGMENT_HOPS 24
#define FREE_SEGMENT 0xff

#define TEXT_NMETHOD 0x00646f6874656d6eULL  /* "nmethod" */
#define TEXT_NATIVE_N 0x6e2065766974616eULL /* "native n" */
#define TEXT_ROUTINES 0x74756f5262757453ULL /* "StubRout" */
#define TEXT_ADAPTERS 0x204932432f433249ULL /* "I2C/C2I " */

GLOBAL int hotspot_return_by_frame_pointer(struct capture *capture)
{
    u64 fp = capture ? capture->native.registers.value[REGISTER_FP] : 0;

    NOT_NULL(capture);

    /* The barrier at a method's entry pushes -1 before it makes its frame. */
    u64 slot = peek(capture, fp + 8) == -1ULL ? fp + 16 : fp + 8, pc = peek_block(capture, slot);

    return return_to(capture, pc, CALLER_SP(slot), peek(capture, fp));
}

GLOBAL int hotspot_is_return_address(struct capture *capture, const struct hotspot_config *config,
                                     u64 word)
{
    if (!capture || !config || word - config->code_start >= config->code_size)
        return 0;
    if (word - config->interpreter_start < config->interpreter_size ||
        word == config->virtual_threads.return_barrier)
        return 1;

    u64 before = peek_bytes(capture, word - 8);

    return code_call_target(before, word) || code_calls_register(before);
}

GLOBAL int hotspot_find_blob(struct capture *capture, const struct hotspot_config *config, u64 pc)
{
    NOT_NULL(capture && config);

    const struct hotspot_offsets *offsets = &config->offsets;
    struct walker *walker = walker_of(capture);
    u64 start = 0, segments = 0;

    for (int heap = 0; heap < HOTSPOT_MAX_CODE_HEAPS; heap++)
        if (pc - config->heaps[heap].start < config->heaps[heap].size)
            start = config->heaps[heap].start, segments = config->heaps[heap].segments;

    u64 segment = (pc - start) >> offsets->segment_shift % 64;

    for (int hop = 0; start && hop < MAX_SEGMENT_HOPS; hop++) {
        u8 back = peek8(capture, segments + segment);

        if (back == FREE_SEGMENT)
            break;
        segment -= back;
        if (back)
            continue;
        walker->blob = start + (segment << offsets->segment_shift % 64) + offsets->block_size;

        u64 code = peek(capture, walker->blob + offsets->blob_code);

        walker->code = offsets->has_offsets ? walker->blob + (u32)code : code;
        return 1;
    }
    return 0;
}

GLOBAL int hotspot_return_at_depth(struct capture *capture, u64 depth)
{
    NOT_NULL(capture);

    const struct registers *registers = &capture->native.registers;
    u64 slot = registers->value[REGISTER_SP] + depth, pc = peek_block(capture, slot);
    u64 fp = depth ? peek(capture, slot - 8) : registers->value[REGISTER_FP];

    /* The caller's frame pointer may not be saved yet, and Graal saves it only in a method that
     * calls. */
    if (registers->interrupted &&
        (fp - slot > MAX_ARGUMENTS_SIZE ||
         hotspot_code_saves_frame_pointer(peek_bytes(capture, registers->pc))))
        fp = registers->value[REGISTER_FP];
    return return_to(capture, pc, CALLER_SP(slot), fp);
}

/* Whether the frame pointer is a stub's own. One that makes no frame still has its callers'. */
GLOBAL int hotspot_stub_has_frame(struct capture *capture, const struct hotspot_config *config)
{
    NOT_NULL(capture && config);

    const u64 *registers = capture->native.registers.value;
    u64 fp = registers[REGISTER_FP], depth = fp - registers[REGISTER_SP];

    if (depth >= MAX_STUB_FRAME ||
        (peek(capture, fp + 8) != -1ULL && !returns_at(capture, config, depth + 8)))
        return 0;

    u64 constants =
        peek(capture, peek(capture, fp - HOTSPOT_SLOT_METHOD) + config->offsets.method_constants);
    u64 position =
        peek(capture, fp - HOTSPOT_SLOT_BYTECODE) - constants - config->offsets.constants_size;
    bool is_interpreted =
        depth >= HOTSPOT_SLOT_BYTECODE &&
        position < peek16(capture, constants + config->offsets.constants_code_size);

    return !is_interpreted;
}

static __always_inline u64 site_of(const struct capture *capture)
{
    return hash_mix(capture->sample.thread.image, capture->native.registers.pc);
}

GLOBAL int hotspot_name_compiled(struct capture *capture, const struct hotspot_offsets *offsets,
                                 u64 frame_size)
{
    NOT_NULL(capture && offsets);

    const struct walker *walker = walker_of(capture);
    const struct registers *registers = &capture->native.registers;
    u64 pc = registers->pc, *facts = capture->script.facts.words;

    for (int i = 0; i < 2 && !registers->interrupted; i++) {
        u64 handler = peek(capture, walker->blob + offsets->compiled_handlers[i]);

        if (pc == (offsets->has_offsets ? walker->blob + (u32)handler : handler))
            pc = peek(capture, registers->value[REGISTER_SP] +
                                   peek32(capture, walker->blob + offsets->compiled_saved_pc));
    }
    facts[HOTSPOT_FACT_CODE] = walker->blob;
    facts[HOTSPOT_FACT_COMPILATION] = peek32(capture, walker->blob + offsets->compiled_id);
    facts[HOTSPOT_FACT_OFFSET] = frame_size ? pc - !registers->interrupted - walker->code : 0;

    u64 key =
        script_function_key(capture, pc - !registers->interrupted, facts[HOTSPOT_FACT_COMPILATION]);

    if (!function_is_known(&capture->script, key)) {
        facts[HOTSPOT_FACT_METHOD] = peek(capture, walker->blob + offsets->compiled_method);
        facts[HOTSPOT_FACT_COMPILATION] |=
            (u64)peek8(capture, walker->blob + offsets->compiled_level) << HOTSPOT_LEVEL_SHIFT;
        function_add_facts(&capture->script);
        function_needs_process(&capture->script);
        function_send(capture, key, HOTSPOT_LABEL_COMPILED);
    }
    if (frame_size && !registers->interrupted && pc == registers->pc)
        capture->native.sites[site_of(capture) % RECENT_SITES] =
            (struct recent_site){site_of(capture),
                                 key,
                                 walker->blob + offsets->compiled_id,
                                 0,
                                 facts[HOTSPOT_FACT_COMPILATION],
                                 frame_size};
    name_frame(capture, key, 0, walker->blob, walker->code + facts[HOTSPOT_FACT_OFFSET]);
    return 0;
}

/* Notes the frame in which a virtual thread yields. No other method has so small a one. */
static __always_inline void note_yield(struct capture *capture, u64 frame_size)
{
    if (frame_size != HOTSPOT_YIELD_FRAME_SIZE)
        return;
    walker_of(capture)->yield_time = capture->sample.time;
    walker_of(capture)->yield_count = capture->sample.native_count;
}

static __always_inline int leave_compiled(struct capture *capture,
                                          const struct hotspot_config *config, u64 frame_size)
{
    const struct registers *registers = &capture->native.registers;

    u64 blob = walker_of(capture)->blob;
    u64 stubs = blob + peek32(capture, blob + config->offsets.compiled_stubs);

    /* A method calls the interpreter through a stub at its own end, which is no second frame. */
    if (registers->interrupted && hotspot_calls_from_own_stub(capture, stubs))
        return hotspot_return_without_frame(capture);
    hotspot_name_compiled(capture, &config->offsets, frame_size);
    note_yield(capture, frame_size);
    if (!frame_size)
        return hotspot_return_without_frame(capture);
    /* Only the innermost frame, or the caller of a stub that is, can have pushed something. */
    if (!registers->interrupted && registers->value[REGISTER_SP] != walker_of(capture)->stub_caller)
        return hotspot_return_at_depth(capture, frame_size - 8);
    return hotspot_leave_innermost_compiled(capture, config, frame_size);
}

/* A compiled frame that has been seen before takes one small read, and a new one takes four. */
GLOBAL u64 hotspot_name_known_site(struct capture *capture, u64 compiled_id)
{
    NOT_NULL(capture);

    u64 site = site_of(capture);
    struct recent_site *recent = &capture->native.sites[site % RECENT_SITES];
    u32 stamp;

    if (recent->site != site)
        return 0;
    /* An evaluator recurs, and so passes the same few sites again and again. */
    if (recent->checked_at != capture->sample.time &&
        (!read_target(&stamp, sizeof(stamp), recent->stamp_address) || stamp != recent->stamp ||
         !function_is_known(&capture->script, recent->function)))
        return 0;
    recent->checked_at = capture->sample.time;
    name_frame(capture, recent->function, 0, recent->stamp_address - compiled_id,
               capture->native.registers.pc - 1);
    return recent->frame_size;
}

static __always_inline int leave_blob(struct capture *capture, const struct hotspot_config *config)
{
    const struct registers *registers = &capture->native.registers;
    struct walker *walker = walker_of(capture);
    u64 name = peek(capture, walker->blob + config->offsets.blob_name);
    u64 text = peek_bytes(capture, name), frame_size = blob_frame_size(capture, config);
    bool is_innermost = registers->interrupted;
    int status;

    if (text == TEXT_NMETHOD || text == TEXT_NATIVE_N)
        return leave_compiled(capture, config, frame_size);
    name_frame(capture,
               label_send(&capture->sample.thread, RUNTIME_hotspot,
                          text == TEXT_ROUTINES
                              ? HOTSPOT_LABEL_ROUTINE | registers_code_address(registers)
                              : HOTSPOT_LABEL_STUB | name),
               0, 0, 0);
    if (registers->pc - config->virtual_threads.thaw_start < config->virtual_threads.thaw_size)
        return hotspot_leave_thaw(capture, config);
    status = hotspot_leave_stub(capture, config, frame_size,
                                text == TEXT_ADAPTERS   ? STUB_ADAPTER
                                : text == TEXT_ROUTINES ? STUB_ROUTINE
                                                        : STUB_OTHER);
    if (is_innermost)
        walker->stub_caller = registers->value[REGISTER_SP];
    return status;
}

GLOBAL int hotspot_step(struct capture *capture, const struct runtime_config *given)
{
    NOT_NULL(capture && given);

    const struct hotspot_config *config = config_of(given);
    const struct registers *registers = &capture->native.registers;
    u64 pc = registers->pc, sp = registers->value[REGISTER_SP];

    if (is_in_heap(config, sp))
        return hotspot_leave_heap_frame(capture, config);
    if (pc - config->code_start >= config->code_size)
        return WALK_NOT_FOUND;
    if (HAS_LINK_REGISTER && !registers->interrupted && hotspot_calls_native_code(capture) &&
        pc - config->interpreter_start >= config->interpreter_size)
        sp = capture->native.registers.value[REGISTER_SP] +=
            hotspot_pushed_for_call(peek_bytes(capture, pc));
    if (!registers->interrupted && sp != walker_of(capture)->stub_caller) {
        u64 frame_size = hotspot_name_known_site(capture, config->offsets.compiled_id);

        note_yield(capture, frame_size);
        if (frame_size)
            return hotspot_return_at_depth(capture, frame_size - 8);
    }
    /* The frame only dispatches, unless a step below turns it into a script frame. */
    capture_last_native_frame(capture)->flags |= FRAME_DISPATCH;
    if (pc == config->call_stub_return) {
        walker_of(capture)->thread = capture->native.generated_thread =
            peek_block(capture, registers->value[REGISTER_FP] + HOTSPOT_CALL_STUB_THREAD);
        return hotspot_return_by_frame_pointer(capture);
    }
    if (pc == config->virtual_threads.return_barrier)
        return hotspot_leave_return_barrier(capture, config);
    if (pc - config->interpreter_start < config->interpreter_size)
        return hotspot_leave_interpreter(capture, config);
    return hotspot_find_blob(capture, config, pc) ? leave_blob(capture, config) : WALK_BAD_FRAME;
}

static __always_inline bool name_starts(const struct capture *capture, const char *start)
{
    u64 length = __builtin_strlen(start), wanted = 0;

    for (u64 i = 0; i < length; i++)
        wanted |= (u64)start[i] << 8 * i;
    return (*(const u64 *)capture->sample.comm - wanted) << (64 - 8 * length) == 0;
}

static __always_inline bool is_named_as_collector(const struct capture *capture)
{
    return name_starts(capture, "GC Threa") || name_starts(capture, "G1 ") ||
           name_starts(capture, "Shenando") || name_starts(capture, "XWorker") ||
           name_starts(capture, "XDriver") || name_starts(capture, "ZWorker") ||
           name_starts(capture, "ZDriver") || name_starts(capture, "ZDirecto") ||
           name_starts(capture, "ZUncommi") || name_starts(capture, "ZUnmappe");
}

/* Only the task and the phase are left to tell. The JVM's own threads have their phase by their
 * names. A native library's thread can have any name, and has no frame in the JVM. */
GLOBAL int hotspot_begin(struct capture *capture, const struct runtime_config *config)
{
    u64 label = 0;

    if (!capture || !config ||
        (!(capture->native.runtimes >> RUNTIME_hotspot & 1) && !capture->native.has_generated_code))
        return WALK_COMPLETE;
    if (capture->native.has_generated_code && config_of(config)->virtual_threads.thread_number)
        hotspot_add_task(capture, config_of(config));
    if (name_starts(capture, "C1 Compi") || name_starts(capture, "C2 Compi") ||
        name_starts(capture, "JVMCI") || name_starts(capture, "TruffleC"))
        label = HOTSPOT_LABEL_COMPILATION;
    else if (capture->native.has_generated_code)
        return WALK_COMPLETE;
    else if (name_starts(capture, "VM Threa") ? peek8(capture, config_of(config)->is_collecting)
                                              : is_named_as_collector(capture))
        label = HOTSPOT_LABEL_GC;
    if (label)
        capture->sample.phase = label_send(&capture->sample.thread, RUNTIME_hotspot, label);
    return WALK_COMPLETE;
}

GLOBAL int hotspot_next(struct capture *capture, const struct runtime_config *config)
{
    return WALK_COMPLETE;
}
