/* What a probe can do. These run in a sleepable program, with the hit in `thread->event`. */
#pragma once

#include "uprobe/counting.h"

#define EVENT_SLOT(index) ((index) % 128)

int expression_evaluate(struct probe_thread *thread, const struct probe_action *action);

SHARED_INLINE bool result_is_given(const struct probe_action *action, enum probe_result result)
{
    return action->results[result] != NO_RESULT;
}

SHARED_INLINE bool result_failed(const struct probe_thread *thread,
                                 const struct probe_action *action, enum probe_result result)
{
    return result_is_given(action, result) &&
           thread->event.failed[EVENT_SLOT(action->results[result])];
}

/* 0 if it is not given, or could not be read. */
SHARED_INLINE u64 result_value(const struct probe_thread *thread, const struct probe_action *action,
                               enum probe_result result)
{
    return result_is_given(action, result)
               ? thread->event.values[EVENT_SLOT(action->results[result])]
               : 0;
}

/* Reads the action's name and file, sends them if they are new, and returns their key. */
u64 name_read(struct probe_thread *thread, const struct probe_action *action, u64 number);

int frame_enter(struct probe_thread *thread, const struct probe_action *action);
int frame_return(struct probe_thread *thread, const struct probe_action *action);
int frames_unwind_to_depth(struct probe_thread *thread, const struct probe_action *action);
int frame_loop_back(struct probe_thread *thread, const struct probe_action *action);

/* Drops the frames whose anchors lie from `event.low` up to `event.anchor`. */
int frames_unwind(struct probe_thread *thread);

int scope_enter(struct probe_thread *thread, const struct probe_action *action);
int scope_return(struct probe_thread *thread, const struct probe_action *action);
int scope_close_context(struct probe_thread *thread, const struct probe_action *action);
int scopes_unwind(struct probe_thread *thread);
int stack_swap(struct probe_thread *thread, const struct probe_action *action);

/* An allocation that is sampled sets `wants_stack`. The caller takes it, and then says so. */
int heap_act(struct probe_thread *thread, const struct probe_action *action);
int heap_take_slow_path(struct probe_thread *thread, const struct probe_action *action);
int heap_stack_taken(struct probe_thread *thread, u64 stack);

/* Fills in `thread->allocation.managed`, which starts zeroed. */
#define DECLARE_ALLOCATION_HOOK(name)                                                              \
    int name##_allocation_hook(struct probe_thread *thread, const struct probe_action *action);
FOR_EACH_ALLOCATING_RUNTIME(DECLARE_ALLOCATION_HOOK)
