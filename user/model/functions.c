#include "model/functions.h"

#include "model/idle.h"
#include "model/attachments.h"

#include <fnmatch.h>

struct keyed_function {
    const struct function *function;
    u8 idle_sweeps;
    bool is_fixed;
};

void functions_init(struct functions *functions)
{
    functions->by_key = TABLE_OF(struct keyed_function);
    functions->by_content = TABLE_OF(struct function);
    functions->by_call = TABLE_OF(const struct function *);
}

void functions_free(struct functions *functions)
{
    table_free(&functions->by_key);
    table_free(&functions->by_content);
    table_free(&functions->by_call);
    table_free(&functions->added);
}

static bool matches(const char *pattern, const char *name)
{
    return pattern && fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

static bool is_interpreter(const char *name)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        if (matches(runtimes[runtime]->written_in, name))
            return true;
    return false;
}

/* A bit for each runtime that has this function. */
static u32 runtimes_loaded_with(const char *name)
{
    u32 found = 0;

    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        found |= matches(runtimes[runtime]->written_in ?: runtimes[runtime]->loaded_with, name)
                 << runtime;
    return found;
}

static const struct function *intern(struct functions *functions, enum runtime_id runtime,
                                     struct script_function *read, bool is_native)
{
    const struct function *outer =
        read->inlined_into ? intern(functions, runtime, read->inlined_into, false) : NULL;
    u32 header[] = {runtime,
                    read->first_line,
                    is_native,
                    outer ? outer->id : TABLE_NONE,
                    read->role,
                    read->tier,
                    read->is_internal | read->is_marker << 1 | read->is_stub << 2};
    SCOPED struct buffer content = {0};

    buffer_add(&content, header, sizeof(header));
    buffer_add(&content, buffer_text(&read->name), read->name.size + 1);
    buffer_add(&content, buffer_text(&read->file), read->file.size + 1);
    buffer_add(&content, read->lines.data, read->lines.size);

    bool is_new;
    u32 id = table_intern(&functions->by_content, content.data, content.size, &is_new);
    const char *name = (const char *)table_key(&functions->by_content, id, NULL) + sizeof(header);
    struct function *function = table_value(&functions->by_content, id);

    if (!is_new)
        return function;
    *function = (struct function){
        .id = id,
        .is_native = is_native,
        .runtime = runtime,
        .name = name,
        .file = name + read->name.size + 1,
        .lines = name + read->name.size + read->file.size + 2,
        .lines_size = read->lines.size,
        .first_line = read->first_line,
        .is_internal = read->is_internal,
        .is_marker = read->is_marker,
        .is_stub = read->is_stub,
        .inlined_into = outer,
        .hosts_scripts = is_interpreter(name),
        .loading_runtimes = runtimes_loaded_with(name),
        .role = read->role,
        .tier = read->tier,
    };
    functions->have_guest_calls |= read->role == ROLE_CALLS_GUEST;
    return function;
}

static void set_key(struct functions *functions, u64 key, const struct function *function,
                    bool is_fixed)
{
    struct keyed_function *keyed = table_put(&functions->by_key, &key, sizeof(key), NULL);

    functions->changes += keyed->function != function;
    *keyed = (struct keyed_function){function, 0, keyed->is_fixed || is_fixed};
}

u64 functions_add(struct functions *functions, enum runtime_id runtime,
                  struct script_function *read)
{
    const struct function *function = intern(functions, runtime, read, false);
    u64 key = 2 * ((u64)function->id + 1); /* BPF's are odd */

    set_key(functions, key, function, !functions->adding_for);
    if (functions->adding_for)
        table_intern(&functions->added, (u64[]){functions->adding_for->image, key}, sizeof(u64[2]),
                     NULL);
    script_function_free(read);
    return key;
}

struct function_news functions_on_record(struct functions *functions, const struct process *process,
                                         const struct function_record *record,
                                         const struct memory *memory)
{
    struct function_news news = {0};
    const struct runtime_instance *instance = process_runtime(process, record->runtime);
    struct script_function read = {0};

    functions_use_key(functions, record->key);
    if (!instance)
        return news;

    const struct runtime_ops *runtime = runtimes[record->runtime];
    u64 identity = runtime->identify_function
                       ? runtime->identify_function(instance, memory, record->address)
                       : 0;
    u64 shared_key = hash_mix(process->image, identity) | 1;
    const struct function *function = identity ? functions_find(functions, shared_key) : NULL;

    if (!function && runtime->read_function(instance, memory, record->address, &read))
        function = intern(functions, record->runtime, &read, false);
    if (function)
        set_key(functions, record->key, function, false);
    if (function && identity)
        set_key(functions, shared_key, function, false);
    for (; function; function = function->inlined_into)
        news.loading_runtimes |= function->loading_runtimes;
    news.is_marker = read.is_marker;
    news.allocator = read.allocator;
    script_function_free(&read);
    return news;
}

const struct function *functions_find(const struct functions *functions, u64 key)
{
    const struct keyed_function *found = table_get(&functions->by_key, &key, sizeof(key));

    return found ? found->function : NULL;
}

static const struct function *rename_function(struct functions *functions,
                                              const struct function *function,
                                              const struct script_call *call)
{
    struct script_function named = {.first_line = function->first_line};

    runtimes[function->runtime]->name_call(call, &named.name);
    if (!named.name.size)
        return function;
    buffer_add_text(&named.file, function->file);
    buffer_add(&named.lines, function->lines, function->lines_size);
    function = intern(functions, function->runtime, &named, false);
    script_function_free(&named);
    return function;
}

const struct function *functions_as_called(struct functions *functions,
                                           const struct function *callee, const struct frame *frame,
                                           const struct frame *caller)
{
    const struct function *outer = caller && caller->runtime == frame->runtime
                                       ? functions_find(functions, caller->object)
                                       : NULL;
    u32 key[] = {callee->id, frame->offset >> CALL_DETAIL_SHIFT, outer ? outer->id : TABLE_NONE,
                 outer ? caller->offset % (1U << CALL_DETAIL_SHIFT) : 0};
    const struct function **known = table_put(&functions->by_call, key, sizeof(key), NULL);

    if (!*known)
        *known = rename_function(
            functions, callee,
            &(struct script_call){.callee = reader_over(callee->lines, callee->lines_size),
                                  .caller = outer ? reader_over(outer->lines, outer->lines_size)
                                                  : reader_over("", 0),
                                  .details = key[1],
                                  .caller_position = key[3]});
    return *known;
}

const struct function *functions_by_id(const struct functions *functions, u32 id)
{
    return table_value(&functions->by_content, id);
}

u64 functions_add_fixed(struct functions *functions, enum runtime_id runtime, const char *name,
                        bool is_native)
{
    u64 key = hash_mix(hash_bytes(name, strlen(name)), is_native) | 1;
    struct script_function fixed = {0};

    buffer_add_text(&fixed.name, name);
    set_key(functions, key, intern(functions, runtime, &fixed, is_native), true);
    script_function_free(&fixed);
    return key;
}

void functions_use_key(struct functions *functions, u64 key)
{
    struct keyed_function *keyed = table_get(&functions->by_key, &key, sizeof(key));

    if (keyed)
        keyed->idle_sweeps = 0;
}

static bool keep_key(void *marks, const void *key, void *value)
{
    struct keyed_function *keyed = value;
    bool stays = keyed->is_fixed || stays_while_idle(&keyed->idle_sweeps);

    (void)key;
    ((bool *)marks)[keyed->function->id] |= stays;
    return stays;
}

void functions_sweep_keys(struct functions *functions, const struct processes *processes,
                          bool *marks)
{
    functions->changes++;
    table_free(&functions->by_call);
    table_sweep(&functions->added, processes_keep_unless_gone, (void *)processes);
    for (EACH_ID(id, &functions->added))
        functions_use_key(functions, ((const u64 *)table_key(&functions->added, id, NULL))[1]);
    table_sweep(&functions->by_key, keep_key, marks);
    for (EACH_ID(id, &functions->by_content))
        for (const struct function *outer = functions_by_id(functions, id)->inlined_into;
             marks[id] && outer; outer = outer->inlined_into)
            marks[outer->id] = true;
}
