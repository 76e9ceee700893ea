/* Pony as a runtime: each actor is a context. */
#include "runtime/pony/pony.h"

#include "runtime/lines.h"
#include "binary/code_search.h"

static const char *const phase_names[] = {
    [PONY_MISC] = "misc",         [PONY_APP] = "app",
    [PONY_SYSTEM] = "system",     [PONY_GC_MARK] = "gc_mark",
    [PONY_GC_SWEEP] = "gc_sweep", [PONY_SCHEDULER_MESSAGE] = "scheduler_message"};

/* The first scheduler, once there is one, has a context that points back at it. */
static enum attach_result attach(struct runtime_instance *instance, const struct memory *memory,
                                 const struct loaded_files *files)
{
    const struct pony *pony = (const struct pony *)instance->interpreter;
    struct pony_config config = pony->config;

    config.bias = files->interpreters[0].bias;

    u64 first = pony->schedulers ? memory_word(memory, config.bias + pony->schedulers) : 0;
    u64 back = first ? memory_word(memory, first + config.layout.scheduler_current - 8) : 0;

    if (back && back != first)
        return ATTACH_MISMATCH;
    instance->config.is_everywhere = true;
    memcpy(instance->config.words, &config, sizeof(config));
    return ATTACH_DONE;
}

static bool read_function(const struct runtime_instance *instance, const struct memory *memory,
                          u64 address, struct script_function *function)
{
    const struct pony_type *type =
        pony_type_at((const struct pony *)instance->interpreter, address);
    u64 phase = address & ~PONY_LABEL_IN_BRACKETS;

    (void)memory;
    if (type)
        buffer_printf(&function->name, "%.*s", type->name_length, type->name);
    else if (phase && phase < COUNT_OF(phase_names))
        buffer_printf(&function->name, phase == address ? "%s" : "[%s]", phase_names[phase]);
    function->is_marker = !type;
    return function->name.size;
}

static void hooks(const struct interpreter *interpreter, const struct elf_file *file,
                  struct hooks *hooks)
{
    static const struct hook all[] = {
        {"pony_create", .id = PONY_HOOK_CREATE, .need = HOOK_FOR_STATISTICS, .wants_result = true,
         .counts_for_threads = true, .counters = {"actors_created"}},
        {"ponyint_actor_destroy", .id = PONY_HOOK_DESTROY, .need = HOOK_FOR_STATISTICS,
         .argument_count = 1, .counts_for_threads = true, .counters = {"actors_destroyed"}},
        {"ponyint_heap_alloc_small", .id = PONY_HOOK_ALLOC_SMALL, .argument_count = 3,
         .counters = {"allocs", "alloc_bytes"}},
        {"ponyint_heap_alloc_large", .id = PONY_HOOK_ALLOC_LARGE, .argument_count = 3,
         .counters = {"allocs", "alloc_bytes"}},
        {"ponyint_heap_realloc", .id = PONY_HOOK_REALLOC, .argument_count = 3,
         .counters = {"reallocs"}},
        {"ponyint_heap_endgc", .id = PONY_HOOK_GC, .argument_count = 1, .counters = {"gc_runs"}},
        {"ponyint_actor_messageq_push", .id = PONY_HOOK_SEND, .argument_count = 3,
         .counters = {"messages_sent"}},
        {"ponyint_actor_messageq_push_single", .id = PONY_HOOK_SEND, .argument_count = 3,
         .counters = {"messages_sent"}},
        {"ponyint_actor_messageq_pop", .id = PONY_HOOK_RECEIVE, .wants_result = true,
         .counters = {"app_messages", "system_messages"}},
    };

    memcpy(hooks->words, &((const struct pony *)interpreter)->config.layout,
           sizeof(struct pony_layout));
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        struct hook hook = all[i];

        hook.function = code_of_symbol(file, hook.name).offset;
        hook.need = hook.need ?: HOOK_FOR_EXACT;
        array_push(&hooks->all, hook);
    }
}

const struct runtime_ops pony_runtime = {
    .has_no_evaluator = true,
    .own_heap = "Pony's objects; --stats has each actor's",
    .detect = pony_detect,
    .attach = attach,
    .read_function = read_function,
    .line = lines_first_only,
    .context_kind = "actor",
    .phases = (const char *const[]){"app", "system", "gc_mark", "gc_sweep", NULL},
    .has_no_list = true,
    .contexts_have_own_heaps = true,
    .read_statistics = pony_read_statistics,
    .hooks = hooks,
};
