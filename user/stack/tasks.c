#include "stack/tasks.h"

#include "model/attachments.h"
#include "model/task_labels.h"
#include "target/process.h"

#define MAX_NESTED_TASKS 64
#define MAX_KNOWN_FUNCTIONS 65536

const char *const task_state_names[] = {"running", "runnable", "blocked"};

void task_list_init(struct task_list *list, struct engine *engine)
{
    *list = (struct task_list){engine, .functions = TABLE_OF(u64),
                               .cache = memory_cached(&(struct memory){0}).cache};
    process_world_init(&list->world, &engine->model->files, engine_take_record, engine);
    list->walker = host_walker_new(&list->world.world);
}

void task_list_free(struct task_list *list)
{
    array_free(&list->all);
    buffer_free(&list->names);
    table_free(&list->functions);
    host_walker_free(list->walker);
    page_cache_free(list->cache);
}

bool process_may_have_tasks(const struct process *process)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        if (runtimes[runtime]->read_tasks && process_runtime(process, runtime))
            return true;
    return false;
}

static u64 key_of(struct task_list *list, const struct task_frame *frame)
{
    const struct process *process = list->world.process;
    struct functions *functions = &list->engine->model->functions;
    u64 *key =
        table_put(&list->functions, (u64[]){process->image, frame->function, frame->identity},
                  sizeof(u64[3]), NULL);
    struct script_function read = {0};

    if (*key)
        return *key;
    functions->adding_for = process;
    if (runtimes[list->runtime]->read_function(process_runtime(process, list->runtime),
                                               list->memory, frame->function, &read))
        *key = functions_add(functions, list->runtime, &read);
    else
        script_function_free(&read);
    functions->adding_for = NULL;
    return *key;
}

static u32 stack_of(struct task_list *list, const struct task *task)
{
    struct stacks *stacks = &list->engine->stacks;
    enum frame_choice choice = stacks->choice;
    struct frame frames[MAX(MAX_SCRIPT_FRAMES, MAX_NATIVE_FRAMES)];
    struct walks walks = {.native = {frames, 0, WALK_COMPLETE},
                          .script = {frames, 0, WALK_COMPLETE}};

    if (task->is_native) {
        walks.native =
            (struct walk){frames, list->walked->native_count, list->walked->native_status};
        memcpy(frames, list->walked + 1, walks.native.count * sizeof(*frames));
    }
    for (size_t i = task->frames.count; i--;)
        frames[walks.script.count++] =
            (struct frame){key_of(list, &task->frames.items[i]), .kind = FRAME_SCRIPT,
                           .offset = task->frames.items[i].position, .runtime = list->runtime};
    if (!walks.native.count && !walks.script.count)
        return stacks_marker(stacks,
                             task->state == TASK_RUNNING ? MARKER_RUNNING : MARKER_UNKNOWN_STACK);
    /* A task has frames of one kind only, whichever the user chose for threads. */
    stacks->choice = task->is_native ? FRAMES_NATIVE : FRAMES_SCRIPT;

    u32 stack = stacks_intern(stacks, &walks);

    stacks->choice = choice;
    if (task->is_cut || task->state == TASK_RUNNING)
        stack = stacks_join(
            stacks, stacks_marker(stacks, task->is_cut ? MARKER_TRUNCATED : MARKER_RUNNING), stack);
    return stack;
}

static void take(void *context, const struct task *task)
{
    struct task_list *list = context;

    array_push(&list->all, {task->id, task->awaited_by, list->names.size, task->state,
                            stack_of(list, task), TABLE_NONE, false});
    buffer_add(&list->names, task->name.data, task->name.size);
    buffer_add_byte(&list->names, 0);
    list->incomplete += task->is_native
                            ? list->walked->native_status != WALK_COMPLETE
                            : task->is_cut || (!task->frames.count && task->state != TASK_RUNNING);
}

static void walk(void *context, u64 pc, u64 stack_pointer, bool has_started)
{
    struct task_list *list = context;
    struct stopped_thread thread = {
        .key = {.image = list->world.process->image, .pid = list->world.process->pid},
        .start.registers = {.pc = pc, .interrupted = !has_started},
        .status = WALK_CONTINUE};

    thread.start.registers.value[REGISTER_SP] = stack_pointer;
    list->walked = host_walk_native(list->walker, &thread);
}

static void link_parents(struct task_list *list)
{
    SCOPED_TABLE struct table places = TABLE_OF(u32);

    array_for_each (task, &list->all)
        if (task->state == TASK_BLOCKED)
            *(u32 *)table_put(&places, &task->id, sizeof(task->id), NULL) = task - list->all.items;
    array_for_each (task, &list->all) {
        const u32 *parent = table_get(&places, &task->awaited_by, sizeof(task->awaited_by));
        u32 own = task - list->all.items, above = parent ? *parent : TABLE_NONE;

        /* Tasks that await one another would all count as parents, and none be seen. */
        for (int depth = 0; above != TABLE_NONE && above != own; depth++)
            above = depth < MAX_NESTED_TASKS ? list->all.items[above].parent : own;
        if (!parent || above == own)
            continue;
        task->parent = *parent;
        list->all.items[*parent].awaits_others = true;
    }
}

enum task_listing task_list_read(struct task_list *list, struct process *process,
                                 const struct memory_file *file)
{
    struct memory memory = {(pid_t)process->pid, .cache = list->cache, .file = file};
    struct task_sink sink = {take, walk, list};
    enum task_listing listing = TASKS_NONE;

    if (table_count(&list->functions) > MAX_KNOWN_FUNCTIONS)
        table_free(&list->functions);
    task_labels_find(&list->engine->model->processes, process, (pid_t)process->pid);
    page_cache_forget(list->cache);
    list->all.count = list->names.size = 0;
    list->memory = &memory;
    list->world.process = process;
    list->world.memory = memory_live(&memory);
    for (list->runtime = 0; list->runtime < RUNTIME_COUNT; list->runtime++) {
        const struct runtime_instance *instance = process_runtime(process, list->runtime);
        enum task_listing found =
            instance && runtimes[list->runtime]->read_tasks
                ? runtimes[list->runtime]->read_tasks(instance, &memory, &sink)
                : TASKS_NONE;

        listing = MAX(listing, found);
    }
    list->memory = NULL;
    link_parents(list);
    return listing;
}

u32 task_list_nested_stack(struct task_list *list, const struct seen_task *task)
{
    struct stacks *stacks = &list->engine->stacks;
    u32 stack = task->stack;

    for (int depth = 0; task->parent != TABLE_NONE; depth++) {
        task = &list->all.items[task->parent];
        if (depth == MAX_NESTED_TASKS)
            return stacks_join(stacks, stack, stacks_marker(stacks, MARKER_TRUNCATED));
        stack = stacks_join(stacks, stack, task->stack);
    }
    return stack;
}
