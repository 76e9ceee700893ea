#include "probe/plan.h"

#include "base/log.h"
#include "base/page.h"
#include "base/suggest.h"
#include "probe/allocators.h"
#include "probe/hooks.h"

void planner_init(struct planner *planner, const struct probe_spec *spec, struct files *files,
                  struct functions *functions, struct counter_slots *slots)
{
    *planner = (struct planner){spec, files, functions, slots, TABLE_OF(struct plan)};
    planner->plans.frees_singly = true;
}

static bool keep_plan(void *files, const void *file_key, void *value)
{
    const struct plan *plan = value;

    return plan->uprobes.items || files_find(files, *(const u64 *)file_key);
}

void planner_forget_empty_plans(struct planner *planner)
{
    table_sweep(&planner->plans, keep_plan, planner->files);
}

void planner_free(struct planner *planner)
{
    table_for_each (struct plan, plan, &planner->plans)
        array_free(&plan->uprobes);
    table_free(&planner->plans);
}

/* The first of the section's points that the file lacks, or null. */
static const struct point *find_missing(const struct probed_file *probed,
                                        const struct section *section)
{
    array_for_each (point, &section->points) {
        SCOPED struct places places = {0};

        if (!points_find(probed, point, &places) && !places.all.count)
            return point;
    }
    return NULL;
}

static bool begins_something(const struct sited_action *sited)
{
    return sited->action.kind <= ACTION_FRAME_ENTER || sited->action.kind == ACTION_ALLOC_ENTER;
}

/* What ends at one address ends in the reverse of the order in which it began. */
static int by_site_then_order(const void *left, const void *right)
{
    const struct sited_action *a = left, *b = right;

    return ORDER(a->site.offset, b->site.offset) ?: ORDER(a->action.kind, b->action.kind)
           ?: begins_something(a) ? ORDER(a->action.section, b->action.section)
                                  : ORDER(b->action.section, a->action.section);
}

/* Returns are attached first, so that no call is seen to begin and then not to end. */
static bool store(struct kernel *kernel, struct plan *plan, struct sited_actions *actions)
{
    array_sort(&actions->all, by_site_then_order);
    for (size_t first = 0, end = 0; first < actions->all.count; first = end) {
        const struct sited_action *all = actions->all.items;
        struct uprobe uprobe = {.offset = all[first].site.offset,
                                .site.is_stepped = all[first].site.is_stepped};
        bool begins = false;

        for (; end < actions->all.count && all[end].site.offset == uprobe.offset; end++) {
            int id = kernel_add_action(kernel, &all[end].action);

            if (id < 0 || end - first == UINT8_MAX)
                return false;
            if (!uprobe.site.action_count++)
                uprobe.site.first_action = id;
            uprobe.site.wants_stack |=
                begins_something(&all[end]) && (all[end].action.flags & ACTION_IS_NATIVE);
            uprobe.is_hot |= all[end].is_hot;
            uprobe.semaphore_offset |= all[end].semaphore_offset;
            begins |= begins_something(&all[end]);
        }
        array_push(&plan->uprobes, uprobe);
        if (!begins) {
            memmove(plan->uprobes.items + 1, plan->uprobes.items,
                    (plan->uprobes.count - 1) * sizeof(uprobe));
            plan->uprobes.items[0] = uprobe;
        }
    }
    return true;
}

static void warn_of_caveats(const struct file *file, const struct section *section)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        const struct interpreter *interpreter = file->interpreters[runtime];

        if (!interpreter || !runtimes[runtime]->tracepoint_caveat)
            continue;
        array_for_each (point, &section->points) {
            const char *caveat = runtimes[runtime]->tracepoint_caveat(interpreter, point->name);

            if (caveat)
                log_warning("in %s, %s %s", interpreter->version, point->name, caveat);
        }
    }
}

/* The kernel raises a semaphore in the first writable mapping of its page. Until the loader has
 * protected the relocated data, that is the wrong one. */
static void warn_of_late_semaphores(const struct plan *plan)
{
    array_for_each (uprobe, &plan->uprobes) {
        if (uprobe->semaphore_offset &&
            elf_file_shares_writable_page(plan->file->elf, uprobe->semaphore_offset, page_size())) {
            log_warning("tracepoints with a semaphore in %s fire only in a process that had loaded "
                        "it before the attach; link it with -z separate-loadable-segments",
                        plan->file->path);
            return;
        }
    }
}

static bool is_in_file(const struct section *section, const struct probed_file *probed)
{
    const struct interpreter *interpreter = probed->file->interpreters[section->runtime];

    if (section_is_of_runtime(section))
        return interpreter && !interpreter->refusal &&
               (section->kind == SECTION_HOOKS || hooks_has_slow_paths(section->runtime, probed));
    return section->allocator ? allocator_is_in(section->allocator, probed)
                              : !find_missing(probed, section);
}

/* Returns a bit for each counter that the action keeps. */
static u32 give_slots(const struct planner *planner, struct probe_action *action)
{
    u32 slots = 0;

    if (!planner->slots)
        return 0;
    if (action->kind == ACTION_ALLOC_ENTER)
        return 1U << SLOT_ALLOCS | 1U << SLOT_ALLOC_BYTES;
    if (action->kind == ACTION_FREE)
        return 1U << SLOT_FREES;
    if (action->kind == ACTION_COUNT)
        action->slots[0] = action->slots[1] =
            slots_find(planner->slots, planner->spec->sections.items[action->section].name);
    for (size_t i = 0; (action->kind == ACTION_COUNT || action->kind == ACTION_HOOK) &&
                       i < COUNT_OF(action->slots);
         i++)
        slots |= action->slots[i] == NO_SLOT ? 0 : 1U << action->slots[i];
    return slots;
}

static void make_plan(struct planner *planner, struct plan *plan, section_set wanted)
{
    SCOPED struct sited_actions actions = {0};
    struct probed_file probed;

    probed_file_open(&probed, planner->files, plan->file);
    probed.found_function = plan->found_function;
    for (size_t index = 0; index < planner->spec->sections.count; index++) {
        size_t count_before = actions.all.count;

        const struct section *section = &planner->spec->sections.items[index];

        if (!(wanted >> index & 1) || !is_in_file(section, &probed))
            continue;
        if (section_is_of_runtime(section)
                ? hooks_actions(planner->spec, index, &probed, planner->slots, &actions)
                : actions_for_section(planner->spec, index, &probed, planner->functions,
                                      &actions)) {
            plan->sections |= 1ULL << index;
            warn_of_caveats(plan->file, section);
        } else {
            plan->refused |= 1ULL << index;
            actions.all.count = count_before;
        }
    }
    array_for_each (sited, &actions.all) {
        plan->is_go |= (sited->action.flags & ACTION_IS_GO) != 0;
        plan->slots |= give_slots(planner, &sited->action);
    }
    if (!store(planner->files->kernel, plan, &actions)) {
        log_error("the probes in %s take more than %d actions; probe fewer functions",
                  plan->file->path, MAX_PROBE_ACTIONS);
        plan->refused |= plan->sections;
        plan->sections = plan->uprobes.count = 0;
    }
    warn_of_late_semaphores(plan);
    probed_file_close(&probed);
}

const struct plan *planner_plan(struct planner *planner, const struct file *file,
                                section_set wanted, u32 found_function)
{
    u64 key[] = {file->key, wanted, found_function};
    bool added;
    struct plan *plan = table_put(&planner->plans, key, sizeof(key), &added);

    plan->file = file;
    plan->found_function = found_function;
    if (added && file->elf && wanted)
        make_plan(planner, plan, wanted);
    return plan;
}

void planner_explain_missing(const struct planner *planner, const struct section *section,
                             const struct file *const *files, size_t count)
{
    const struct point *missing = section->points.items;
    struct suggestions near = {0};

    if (!missing)
        return;
    for (size_t i = 0; i < count; i++) {
        struct probed_file probed;

        if (!files[i]->elf)
            continue;
        probed_file_open(&probed, planner->files, files[i]);
        missing = find_missing(&probed, section) ?: missing;
        points_suggest(&probed, missing, &near);
        probed_file_close(&probed);
    }

    const char *remedy =
        "if it is in another file, name that with `binary =`; `nm` lists the symbols";

    if (section->kind == SECTION_FUNCTION)
        remedy = "if a library has it that is loaded later, write LIBRARY:SYMBOL; `nm` lists the "
                 "symbols";
    else if (missing->kind == POINT_USDT)
        remedy = "if it is in another file, name that with `binary =`; `readelf -n` lists the "
                 "tracepoints";
    spec_error(planner->spec, section, section->settings[missing->key].line,
               "there is no %s '%s' in %s%s; %s",
               missing->kind == POINT_USDT ? "tracepoint" : "function", missing->name,
               files[0]->path, count > 1 ? " or its libraries" : "", suggest_phrase(&near, remedy));
}
