/* Finds the actor that a Pony scheduler runs, and what it is doing.
 *
 * Pony's own code cannot be unwound. But ponyint_actor_run() always lies at the same depth of a
 * scheduler's stack, and the return address just below its frame says which call it is in. */
#include "runtime/pony.h"
#include "core/counting.h"
#include "core/script.h"

#define WINDOW_WORDS 32
#define MAX_SEARCH (32 * 1024)
#define MAX_STACK_SIZE (1 << 30)
#define MESSAGE_FRAMES 8
#define MAX_CHUNKS 262144
#define MAX_CHAIN 4096

struct walker {
    u64 actor;
    u64 type;   /* its label's key */
    u64 cursor; /* the search for ponyint_actor_run goes down from here */
    u64 end;
    u64 window[WINDOW_WORDS];
};

_Static_assert(sizeof(struct pony_layout) <= HOOK_WORDS * sizeof(u64), "too large");

DEFINE_WALKER_TYPES(struct walker, struct pony_config)

static __always_inline u64 this_scheduler(const struct pony_layout *layout)
{
    return read_target_word(target_thread_pointer() + layout->scheduler_variable);
}

/* The key of the actor's label, or 0 if it has been freed. */
GLOBAL u64 pony_type_of(const struct thread_key *thread, const struct pony_layout *layout,
                        u64 actor, u64 bias)
{
    if (!layout || !actor)
        return 0;

    u64 dispatch = read_target_word(read_target_word(actor) + layout->type_dispatch) - bias;

    return dispatch - layout->code_start < layout->code_size
               ? label_send(thread, RUNTIME_pony, dispatch)
               : 0;
}

static __always_inline u64 phase_label(struct capture *capture, u64 phase)
{
    return label_send(&capture->sample.thread, RUNTIME_pony, phase);
}

GLOBAL int pony_reads_scheduler_message(struct capture *capture, const struct pony_config *config)
{
    for (u64 i = 0; capture && config && i < MESSAGE_FRAMES && i < capture->sample.native_count;
         i++) {
        const void *bytes =
            &capture->payload[capture->sample.kernel_count % (MAX_KERNEL_FRAMES + 1) * 8 +
                              i * sizeof(struct frame)];
        u32 offset = ((const struct frame *)bytes)->offset;

        if (offset - config->message_code[0][0] < config->message_code[0][1] ||
            offset - config->message_code[1][0] < config->message_code[1][1])
            return 1;
    }
    return 0;
}

GLOBAL int pony_returns_to_runner(const struct pony_config *config, u64 word)
{
    for (int i = 0; config && i < PONY_MAX_RUNNERS; i++)
        if (config->runners[i] && word - config->bias == config->runners[i])
            return 1;
    return 0;
}

/* 0 if the word is no return address of ponyint_actor_run or its helpers. */
GLOBAL int pony_phase_of_call(const struct pony_config *config, u64 word)
{
    for (int i = 0; config && i < PONY_MAX_CALLS && config->calls[i]; i++)
        if (word - config->bias == config->calls[i] / 8)
            return (int)(config->calls[i] % 8);
    return 0;
}

/* `slot` has the return address of ponyint_actor_run. */
GLOBAL int pony_find_phase(struct capture *capture, const struct pony_config *config, u64 slot)
{
    if (!capture)
        return PONY_MISC;

    struct walker *walker = walker_of(capture);
    u64 depth = (slot - capture->native.leaf_stack_pointer) / 8;

    read_target(walker->window, sizeof(walker->window), slot - sizeof(walker->window));

    int phase = PONY_MISC;

    for (u64 i = 1; i <= WINDOW_WORDS; i++) {
        opaque(depth);
        if (i > depth)
            break;

        int found = pony_phase_of_call(config, walker->window[WINDOW_WORDS - i]);

        /* Without this, clang copies a register that it never set, which the verifier refuses. */
        opaque(phase);
        if (found && found != PONY_HELPER) {
            phase = found;
            break;
        }
    }
    return phase;
}

GLOBAL int pony_finish(struct capture *capture, const struct pony_config *config, u64 slot)
{
    if (!capture)
        return WALK_BAD_FRAME;

    struct walker *walker = walker_of(capture);
    u64 phase = slot ? pony_find_phase(capture, config, slot) : PONY_MISC;

    /* The message that it is handling stays at the tail of its queue. */
    if (phase == PONY_APP &&
        read_target_word(read_target_word(walker->actor + PONY_ACTOR_QUEUE_TAIL)) >> 32 >=
            PONY_FIRST_SYSTEM_MESSAGE)
        phase = PONY_SYSTEM;
    capture->script.hint = slot ?: capture->script.hint;
    capture->sample.phase = phase_label(capture, phase);
    script_add_frame(capture, phase_label(capture, phase | PONY_LABEL_IN_BRACKETS), 0);
    if (script_add_frame(capture, walker->type, 0) == WALK_CONTINUE)
        script_mark_entry(capture, slot ? slot - 8 : 0, 0);
    return WALK_COMPLETE;
}

/* Nothing in an actor tells it from the last one at its address. The hooks on its life do. */
GLOBAL int pony_place(struct capture *capture)
{
    if (capture)
        context_place_tick(&capture->sample, walker_of(capture)->actor, RUNTIME_pony, true);
    return 0;
}

GLOBAL int pony_begin(struct capture *capture, const struct runtime_config *given)
{
    if (!capture || !given)
        return WALK_BAD_FRAME;

    const struct pony_config *config = config_of(given);
    struct walker *walker = walker_of(capture);
    u64 scheduler = config->layout.code_size ? this_scheduler(&config->layout) : 0;
    u64 stack_pointer = capture->native.leaf_stack_pointer, slot = capture->script.hint;

    if (!scheduler)
        return WALK_COMPLETE;
    walker->actor = read_target_word(scheduler + config->layout.scheduler_current);
    walker->type =
        pony_type_of(&capture->sample.thread, &config->layout, walker->actor, config->bias);
    if (!walker->type) {
        capture->sample.phase = phase_label(capture, pony_reads_scheduler_message(capture, config)
                                                         ? PONY_SCHEDULER_MESSAGE
                                                         : PONY_MISC);
        return WALK_COMPLETE;
    }
    capture->sample.context = walker->type;
    if (settings.features.statistics)
        pony_place(capture);
    if (slot)
        return pony_finish(
            capture, config,
            slot >= stack_pointer && pony_returns_to_runner(config, read_target_word(slot)) ? slot
                                                                                            : 0);

    u64 top = capture->sample.thread_pointer - stack_pointer < MAX_STACK_SIZE
                  ? capture->sample.thread_pointer
                  : capture->native.first_stack_pointer;

    walker->cursor = top & -8ULL;
    walker->end = top - stack_pointer < MAX_SEARCH ? stack_pointer : top - MAX_SEARCH;
    return WALK_CONTINUE;
}

GLOBAL int pony_next(struct capture *capture, const struct runtime_config *config)
{
    if (!capture || !config)
        return WALK_BAD_FRAME;

    struct walker *walker = walker_of(capture);
    u64 slot = walker->cursor -= 8;

    if (slot < walker->end)
        return pony_finish(capture, config_of(config), 0);
    return pony_returns_to_runner(config_of(config), read_target_word(slot))
               ? pony_finish(capture, config_of(config), slot)
               : WALK_CONTINUE;
}

/* What follows runs at probes in the runtime. */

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
    if (action->hook == PONY_HOOK_CREATE)
        return event->registers[action->result_register % REGISTER_COUNT];
    if (action->hook >= PONY_HOOK_SEND)
        return read_target_word(this_scheduler(layout) + layout->scheduler_current);
    return event->registers[ARGUMENT_REGISTER(0)] -
           (action->hook == PONY_HOOK_GC ? PONY_ACTOR_HEAP : 0);
}

GLOBAL int pony_count(struct probe_thread *thread, const struct probe_action *action)
{
    if (!thread || !action)
        return 0;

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
