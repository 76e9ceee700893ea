/* Lua as a runtime: recognising it, and its states as contexts. */
#include "runtime/lua/lua.h"

#include "binary/code_search.h"
#include "runtime/lines.h"

#include <ctype.h>
#include <stdio.h>

#define KNOWN_VERSIONS "(5.1, 5.3.3 and later, 5.4.3 and later, and 5.5 are)"

/* From "Lua 5.4.4", which a linker may drop, or else from the "Lua 5.4" that is _VERSION. */
static bool find_version(const struct elf_file *file, int *minor, int *patch)
{
    static const char start[] = "Lua 5.";
    struct elf_span constants = elf_file_section(file, ".rodata");
    const char *at = (const char *)constants.data, *end = at ? at + constants.size : NULL;

    *minor = *patch = -1;
    while (at && (at = memmem(at, end - at, start, strlen(start))) && end - at > 12) {
        at += strlen(start);
        if (!isdigit((u8)*at) || (at[1] && at[1] != '.'))
            continue;
        *minor = *at - '0';
        if (at[1] && isdigit((u8)at[2])) {
            *patch = isdigit((u8)at[3]) ? 10 * (at[2] - '0') + at[3] - '0' : at[2] - '0';
            break;
        }
    }
    return *minor >= 0;
}

/* No build exports luaV_execute(), but no other function uses these messages. */
static struct code_range find_evaluator(const struct elf_file *file,
                                        const struct unwind_table *table)
{
    const u32 min_size = 2048, labels = 40;
    struct code_range code = code_of_symbol(file, "luaV_execute");

    if (!code.size)
        code = code_using_text(file, table, "'for' initial value must be a number");
    if (!code.size)
        code = code_using_text(file, table, "'for' step is zero");
    if (code.size && code.size < min_size)
        code = code_with_most_labels(file, table, labels);
    return code;
}

static struct interpreter *detect(const struct elf_file *file, const struct unwind_table *table)
{
    int minor, patch;

    if (!find_version(file, &minor, &patch))
        return NULL;

    struct code_range evaluator = find_evaluator(file, table);

    if (!evaluator.size && !elf_file_find_symbol(file, "lua_newstate", NULL))
        return NULL;

    struct lua *lua = alloc_zeroed(sizeof(*lua));
    struct interpreter *interpreter = &lua->interpreter;

    snprintf(interpreter->version, sizeof(interpreter->version), "Lua 5.%d", minor);
    if (!lua_layout_for(&lua->config.layout, minor, patch))
        interpreter->refusal = "is not a version that this tracer knows " KNOWN_VERSIONS;
    if (elf_file_find_symbol(file, "luaJIT_setmode", NULL)) {
        snprintf(interpreter->version, sizeof(interpreter->version), "LuaJIT");
        interpreter->refusal = "is not a Lua that this tracer knows " KNOWN_VERSIONS;
    }
    lua->config.evaluator = evaluator.offset;
    lua->config.evaluator_size = evaluator.size;
    interpreter_add_code(interpreter, file, table, evaluator, FRAME_EVALUATOR);
    return interpreter;
}

/* There is nothing to check yet. The walker checks each state that it finds. */
static enum attach_result attach(struct runtime_instance *instance, const struct memory *memory,
                                 const struct loaded_files *files)
{
    (void)memory, (void)files;
    memcpy(instance->config.words, &((const struct lua *)instance->interpreter)->config,
           sizeof(struct lua_config));
    return ATTACH_DONE;
}

static u32 line(const void *lines, size_t size, u32 first_line, u32 position)
{
    struct reader rows = lua_part(reader_over(lines, size), LUA_PART_LINES);

    size = reader_left(&rows);
    return lines_find(reader_take(&rows, size), size, first_line, position);
}

/* In the order in which each version's traceback tries them. */
static void name_call(const struct script_call *call, struct buffer *name)
{
    struct reader version = lua_part(call->callee, LUA_PART_VERSION);
    struct reader module = lua_part(call->callee, LUA_PART_MODULE_NAME);
    u8 minor = reader_byte(&version);
    u32 flags = call->details & (LUA_CALL_FINALIZER | LUA_CALL_HOOK);
    bool is_in_module =
        reader_left(&module) && reader_unsigned(&module, 4) == call->details - flags;
    const char *called = flags & LUA_CALL_HOOK ? NULL
                         : flags               ? "__gc"
                                 : lua_callee_name(call->caller, call->caller_position);

    if (is_in_module && (minor < 5 || !called))
        called = reader_text(&module);
    if (minor && called)
        buffer_add_text(name, called);
}

u64 lua_state_size(const struct lua_state_layout *layout, const struct memory *memory, u64 state)
{
    /* Closing a state frees all but this. An open one has more from its start. */
    const s64 most_when_closed = 2048;
    u64 globals = memory_word(memory, state + layout->globals), words[2];
    u64 main_thread = layout->minor >= 5 ? globals + layout->main_thread
                                         : memory_word(memory, globals + layout->main_thread);

    if (main_thread != state ||
        !memory_read(memory, globals + layout->total_bytes, words, sizeof(words)))
        return 0;

    u64 size = lua_heap_bytes(layout, words[0], words[1]);

    return (s64)size >= most_when_closed ? size : 0;
}

static void read_statistics(struct runtime_instance *instance, const struct memory *memory,
                            const struct reading_sink *sink)
{
    const struct lua_state_layout *layout = &lua_layout_of(instance)->state;

    for (const struct known_context *known = sink->known; known < sink->known + sink->known_count;
         known++) {
        u64 globals = memory_word(memory, known->id + layout->globals);
        u64 size = lua_state_size(layout, memory, known->id);
        struct reading reading = {
            .id = known->id,
            .serial = known->serial,
            .may_be_of_next = true,
            .label = lua_state_label(known->id, memory_u32(memory, globals + layout->seed)),
            .used_bytes = size + 1};

        if (size)
            sink->take(sink->context, &reading, memory);
    }
}

/* Without these symbols, a state is known from its first tick to when it is found freed. */
static void hooks(const struct interpreter *interpreter, const struct elf_file *file,
                  struct hooks *hooks)
{
    struct hook open = {"lua_newstate",       code_of_symbol(file, "lua_newstate").offset,
                        .id = LUA_HOOK_OPEN,  .need = HOOK_FOR_STATISTICS,
                        .wants_result = true, .waits_for_writes = true};
    struct hook close = {"lua_close", code_of_symbol(file, "lua_close").offset,
                         .id = LUA_HOOK_CLOSE, .need = HOOK_FOR_STATISTICS, .argument_count = 1};

    memcpy(hooks->words, &((const struct lua *)interpreter)->config.layout.state,
           sizeof(struct lua_state_layout));
    if (open.function && !interpreter->refusal)
        array_push(&hooks->all, open);
    if (close.function && !interpreter->refusal)
        array_push(&hooks->all, close);
}

/* Each state has its own allocator, which a host may have chosen. */
static const struct allocator allocator = {
    &(const struct allocator_function){"lua_Alloc", .size = 4, .freed = 2}, 1,
    .is_found_in_memory = true};

static const char *const dispatch[] = {
    "luaD_*call*",   "luaD_rawrunprotected*",
    "luaT_call*",    "lua_call*",
    "lua_pcall*",    "lua_cpcall",
    "luaB_*pcall",   "f_call",
    "f_Ccall",       "ccall*",
    "precallC*",     "lua_resume",
    "resume",        "unroll",
    "auxresume*",    "luaB_auxwrap",
    "luaB_coresume", "docall*",
    "forprep",       NULL,
};

const struct runtime_ops lua_runtime = {
    .detect = detect,
    .attach = attach,
    .dispatch = dispatch,
    .read_function = lua_read_function,
    .line = line,
    .name_call = name_call,
    .context_kind = "state",
    .has_no_list = true,
    .walk_objects = lua_walk_objects,
    .read_statistics = read_statistics,
    .hooks = hooks,
    .allocator = &allocator,
};
