/* Runs at probes in Pony's runtime: the lives of actors, their allocations and their messages. */
#include "runtime/pony_walker.h"
#include "uprobe/counting.h"

#define MAX_CHUNKS 262144
#define MAX_CHAIN 4096

_Static_assert(sizeof(struct pony_layout) <= HOOK_WORDS * sizeof(u64), "too large");

struct chunk_walk {
    struct pony_layout layout;
    struct pony_heap heap;
    u64 actor;
    u64 list; /* plus one */
    u64 chunk;
    u64 words[8];
};

_Static_assert(sizeof(struct chunk_walk) <= sizeof(((struct counting *)0)->scratch), "too large");

GLOBAL int pony_walk_chunk(struct chunk_walk *walk)
{
    if (!walk || (!walk->chunk && walk->list == PONY_CHUNK_LISTS))
        return 1;
    if (!walk->chunk)
        walk->chunk = read_target_word(walk->actor + PONY_ACTOR_HEAP + 8 * walk->list++);
    else if (read_target(walk->words, PONY_CHUNK_WORDS * 8, walk->chunk) ||
             read_target(walk->words, 4 * 8, walk->chunk))
        walk->chunk = pony_add_chunk(&walk->heap, &walk->layout, walk->list - 1, walk->words);
    else
        return 1;
    return 0;
}

DEFINE_LOOP(chunk_loop, struct chunk_walk, pony_walk_chunk)

static __always_inline void destroy(struct probe_thread *thread, struct counting *counting,
                                    const struct pony_layout *layout, u64 actor)
{
    struct chunk_walk *walk = (struct chunk_walk *)counting->scratch;

    *walk = (struct chunk_walk){.layout = *layout, .actor = actor};
    bpf_loop(MAX_CHUNKS, chunk_loop, &walk, 0);
    if (!walk->chunk && walk->list == PONY_CHUNK_LISTS) {
        context_set_heap(thread->key.image, actor, walk->heap.used + 1);
        counting->record.allocated_bytes = walk->heap.allocated + 1;
        counting->record.objects = walk->heap.objects + 1;
    }
    context_close(thread, counting, actor);
}

struct chain {
    u64 message;
    u64 last;
};

static long next_in_chain(u32 turn, struct chain *chain)
{
    if (chain->message == chain->last)
        return 1;
    chain->message = read_target_word(chain->message + 8);
    return 0;
}

static __always_inline u64 actor_at_hook(const struct probe_event *event,
                                         const struct probe_action *action,
                                         const struct pony_layout *layout)
{
    u64 thread_pointer = task_thread_pointer(bpf_get_current_task_btf());

    if (action->hook == PONY_HOOK_CREATE)
        return event->registers[action->result_register % REGISTER_COUNT];
    if (action->hook >= PONY_HOOK_SEND)
        return read_target_word(this_scheduler(layout, thread_pointer) + layout->scheduler_current);
    return event->registers[ARGUMENT_REGISTER(0)] -
           (action->hook == PONY_HOOK_GC ? PONY_ACTOR_HEAP : 0);
}

GLOBAL int pony_count(struct probe_thread *thread, const struct probe_action *action)
{
    NOT_NULL(thread && action);

    const u64 *registers = thread->event.registers;
    u64 third = registers[ARGUMENT_REGISTER(2)],
        result = registers[action->result_register % REGISTER_COUNT];
    struct chain chain = {registers[ARGUMENT_REGISTER(1)], third};

    if (action->hook == PONY_HOOK_ALLOC_SMALL || action->hook == PONY_HOOK_ALLOC_LARGE)
        counting_add(thread, action->slots[1],
                     action->hook == PONY_HOOK_ALLOC_LARGE
                         ? third
                         : (u64)PONY_MIN_OBJECT_SIZE << (third & 7));
    if (action->hook == PONY_HOOK_SEND)
        return counting_add(thread, action->slots[0],
                            bpf_loop(MAX_CHAIN, next_in_chain, &chain, 0));
    if (action->hook == PONY_HOOK_RECEIVE)
        return counting_add(thread,
                            read_target_word(result) >> 32 >= PONY_FIRST_SYSTEM_MESSAGE
                                ? action->slots[1]
                                : action->slots[0],
                            result != 0);
    return counting_add(thread, action->slots[0], action->hook != PONY_HOOK_REALLOC || third);
}

GLOBAL int pony_hook(struct probe_thread *thread, const struct probe_action *action)
{
    struct counting *counting = counting_now();

    if (!thread || !action || !counting)
        return 0;

    const struct pony_layout *layout = (const struct pony_layout *)action->words;
    u64 actor = actor_at_hook(&thread->event, action, layout), image = thread->key.image;

    pony_count(thread, action);
    counting->has_place = true;
    counting->place = (struct context_place){actor, 0, RUNTIME_pony, true};
    if (action->hook == PONY_HOOK_CREATE)
        context_close(thread, counting, actor);
    if (!context_find(image, actor) &&
        (action->hook <= PONY_HOOK_DESTROY || counting->closing != actor)) {
        u64 type = pony_type_of(&thread->key, layout, actor, thread->event.pc - action->site);

        if (type)
            context_open(image, &counting->place, type);
    }

    struct context_state *state =
        action->hook == PONY_HOOK_CREATE ? context_find(image, actor) : NULL;

    if (state)
        state->was_created = true;
    if (action->hook == PONY_HOOK_DESTROY)
        destroy(thread, counting, layout, actor);
    if (action->hook <= PONY_HOOK_DESTROY)
        counting->place.id = 0;
    return 0;
}
