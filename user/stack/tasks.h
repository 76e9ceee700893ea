/* Reads the tasks of a running process, and makes a stack of each. */
#pragma once

#include "stack/engine.h"
#include "stack/process_world.h"

extern const char *const task_state_names[];

struct seen_task {
    u64 id;
    u64 awaited_by;
    size_t name; /* where it starts in `names` */
    enum task_state state;
    u32 stack;          /* its own frames */
    u32 parent;         /* the index of the task that awaits it, or TABLE_NONE */
    bool awaits_others; /* it is some task's parent */
};

struct task_list {
    struct engine *engine;
    ARRAY(struct seen_task) all; /* of the last reading */
    struct buffer names;
    u64 incomplete; /* stacks, in all readings */

    struct table functions; /* their keys, by process, address and identity */
    struct process_world world;
    struct host_walker *walker;
    struct page_cache *cache;
    const struct memory *memory;
    enum runtime_id runtime;
    const struct sample_record *walked;
};

/* It must not move. */
void task_list_init(struct task_list *list, struct engine *engine);
void task_list_free(struct task_list *list);

bool process_may_have_tasks(const struct process *process);

/* Replaces `all`. */
enum task_listing task_list_read(struct task_list *list, struct process *process,
                                 const struct memory_file *file);

static inline const char *task_name(const struct task_list *list, const struct seen_task *task)
{
    return (const char *)list->names.data + task->name;
}

/* Its frames under those of the tasks that await it. */
u32 task_list_nested_stack(struct task_list *list, const struct seen_task *task);
