/* Three actors take turns on two threads. Each keeps a frame open from its first turn to its last,
 * one runs a fourth inside itself, and each turn ends with a collection. */
#include "calc.h"

#include <pthread.h>

#define TURNS 10

struct actor {
    const char *name;
    double share;
    struct function life;
    long heap;
    double used;
    int turn;
    HEADER(tracer_context *context;)
};

#define ACTOR(label, size)                                                                         \
    {                                                                                              \
        .name = #label, .share = size, .life = { NULL, #label "_life", "actors.calc", 1, 0 }       \
    }

static struct actor actors[] = {ACTOR(red, 0.05), ACTOR(green, 0.03), ACTOR(blue, 0.02),
                                ACTOR(nested, 0.01)};
static __thread struct actor *running;
static double collecting;

API void calc_collect(void)
{
    HEADER(const char *before = tracer_set_phase("gc"));
    double used = work(0.005);

    running->used += used;
    collecting += used;
    HEADER(tracer_set_phase(before));
}

API long calc_send(long count)
{
    if (calc_send_semaphore)
        DTRACE_PROBE1(calc, send, count);
    HEADER(tracer_counter_add(tracer_counter_named("messages"), count));
    return 2 * count;
}

API void calc_resume(struct actor *actor);

FUNCTION(behave)
{
    HEADER(tracer_set_line(77));
    calc_send(3);
    running->used += work(running->share);
    if (running == &actors[0])
        calc_resume(&actors[3]);
}

API void calc_resume(struct actor *actor)
{
    struct actor *outer = running;
    HEADER(tracer_context *left = tracer_context_enter(actor->context));

    running = actor;
    actor->heap += 1 << 20;
    HEADER(tracer_set_heap(actor->heap - (1 << 20)));
    if (actor->turn++ == 0) {
        calc_enter(&actor->life);
        HEADER(tracer_push(actor->life.name, actor->life.file, 1));
    }
    calc_call(&behave);
    calc_collect();
    if (actor->turn == TURNS && actor != &actors[2]) { /* blue is closed with its frame open */
        calc_leave();
        HEADER(tracer_pop());
    }
    running = outer;
    HEADER(tracer_context_leave(left));
    NO_TAIL_CALL();
}

API void calc_destroy(struct actor *actor)
{
    HEADER(tracer_context_close(actor->context));
    actor->turn = 0;
}

static void *take_turns(void *unused)
{
    for (int i = 0; i < 3; i++)
        calc_resume(&actors[i]);
    return unused;
}

int main(void)
{
    for (int i = 0; i < 4; i++) {
        HEADER(actors[i].context = tracer_context_create(actors[i].name));
    }
    wait_for_start();
    for (int turn = 0; turn < TURNS; turn += 2) {
        pthread_t thread;

        take_turns(NULL);
        pthread_create(&thread, NULL, take_turns, NULL);
        pthread_join(thread, NULL);
    }
    for (int i = 0; i < 4; i++)
        calc_destroy(&actors[i]);
    outside();
    calc_call(&after);
    printf("{\"red\": %f, \"green\": %f, \"blue\": %f, \"nested\": %f, \"gc\": %f}\n",
           actors[0].used, actors[1].used, actors[2].used, actors[3].used, collecting);
    return 0;
}
