#include "probe/hooks.h"

#include "base/log.h"
#include "binary/result_sites.h"

static void add(const struct probed_file *probed, struct sited_action sited,
                struct sited_actions *actions)
{
    elf_file_address_of(probed->file->elf, sited.site.offset, &sited.action.site);
    array_push(&actions->all, sited);
}

static const char *add_hook(const struct probed_file *probed, const struct hook *hook,
                            struct probe_action action, struct sited_actions *actions)
{
    struct sited_action sited = {.semaphore_offset = hook->semaphore, .action = action};
    SCOPED struct result_sites results = {0};
    struct code_range function = {hook->function, hook->function_size ?: 1};
    const char *refusal;

    if (!hook->function)
        return "it is not in the file";
    if (!hook->wants_result) {
        /* In a stripped file, only the runtime says that a function starts there. */
        code_function_at(&probed->code, hook->function, &function);
        refusal = code_entry_site(&probed->code, function, hook->is_go,
                                  argument_registers(hook->argument_count), &sited.site);
        /* A hook needs no frame, so it can move past Go's stack check to a cheaper place. */
        if (!refusal && hook->is_go)
            refusal = code_entry_site(
                &probed->code,
                (struct code_range){sited.site.offset,
                                    function.offset + function.size - sited.site.offset},
                false, 1U << GO_ARGUMENT_REGISTER(1), &sited.site);
        sited.action.flags |= sited.site.offset == hook->function ? ACTION_AT_START : 0;
        add(probed, sited, actions);
        return refusal;
    }
    refusal = code_result_sites(
        &probed->code, hook->function,
        hook->waits_for_writes ? RESULT_AFTER_WRITES : RESULT_AS_SOON_AS_KNOWN, &results);
    array_for_each (result, &results.all) {
        sited.site = result->site;
        sited.action.result_register = result->result_register;
        sited.action.flags = result->site.condition >= 0 ? ACTION_IS_CONDITIONAL : 0;
        sited.action.condition = result->site.condition;
        add(probed, sited, actions);
    }
    return refusal;
}

bool hooks_has_slow_paths(enum runtime_id runtime, const struct probed_file *probed)
{
    SCOPED struct hooks hooks = {0};

    runtimes[runtime]->allocation_hooks(probed->file->interpreters[runtime], probed->file->elf,
                                        &hooks);
    return hooks.all.count;
}

bool hooks_actions(const struct probe_spec *spec, size_t index, const struct probed_file *probed,
                   struct counter_slots *slots, struct sited_actions *actions)
{
    enum runtime_id runtime = spec->sections.items[index].runtime;
    bool is_for_heap = spec->sections.items[index].kind == SECTION_SLOW_PATHS;
    struct probe_action action = {
        .kind = is_for_heap ? ACTION_SLOW_PATH : ACTION_HOOK, .section = index, .runtime = runtime};
    const char *refusal = NULL;
    SCOPED struct hooks hooks = {0};

    (is_for_heap ? runtimes[runtime]->allocation_hooks : runtimes[runtime]->hooks)(
        probed->file->interpreters[runtime], probed->file->elf, &hooks);
    memset(action.results, NO_RESULT, sizeof(action.results));
    memcpy(action.words, hooks.words, sizeof(action.words));
    array_for_each (hook, &hooks.all) {
        if (refusal || !(is_for_heap || (hook->need & spec->hook_needs)))
            continue;
        action.hook = hook->id;
        for (size_t i = 0; i < COUNT_OF(action.slots); i++) {
            action.slots[i] = hook->counters[i] ? slots_claim(slots, hook->counters[i]) : NO_SLOT;
            if (hook->counts_for_threads && action.slots[i] != NO_SLOT)
                slots->for_threads |= 1U << action.slots[i];
        }
        if ((refusal = add_hook(probed, hook, action, actions)))
            log_error("cannot probe %s in %s: %s; record it without %s", hook->name,
                      probed->file->path, refusal, is_for_heap ? "-e heap" : "statistics");
    }
    return !refusal;
}
