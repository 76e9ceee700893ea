#include "kernel/clocks.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "kernel/tick_plan.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A stretch ends in a tick, and a restart that overtook it would cancel it. */
#define LAST_TICK_PATIENCE_NS 200000

struct cpu_clocks {
    bool is_open;
    int events[CLOCKS_PER_CPU];
    int links[CLOCKS_PER_CPU];
    struct tick_plan plan;
    u64 ticks; /* that the program had seen at the last look */
    bool should_have_ticked;
};

struct clocks {
    u32 frequency;
    int cpu_count;
    int program;
    int timings;
    struct cpu_clocks *cpus;
    struct tick_dice dice;
    u64 stretch_end;
    u64 restart_time;
    pthread_mutex_t lock;
    pthread_t thread;
    bool has_thread;
    sem_t stop;
};

static void close_descriptors(int descriptors[CLOCKS_PER_CPU])
{
    for (int clock = 0; clock < CLOCKS_PER_CPU; clock++) {
        if (descriptors[clock] >= 0)
            close(descriptors[clock]);
        descriptors[clock] = -1;
    }
}

static void close_cpu(struct cpu_clocks *cpu)
{
    if (cpu->is_open) {
        close_descriptors(cpu->links);
        close_descriptors(cpu->events);
    }
    cpu->is_open = false;
}

static int link_cpu(const struct clocks *clocks, struct cpu_clocks *cpu)
{
    close_descriptors(cpu->links);
    for (int clock = 0; clocks->program >= 0 && clock < CLOCKS_PER_CPU; clock++) {
        LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = clock);

        cpu->links[clock] =
            bpf_link_create(clocks->program, cpu->events[clock], BPF_PERF_EVENT, &options);
        if (cpu->links[clock] < 0)
            return cpu->links[clock];
    }
    return 0;
}

/* Restarts come one after another, so each CPU's stretch ends a little after `stretch_end`. */
static void restart_cpu(struct clocks *clocks, struct cpu_clocks *cpu)
{
    tick_plan_advance(&cpu->plan, &clocks->dice, clocks->frequency, now_ns(), clocks->stretch_end);
    for (int clock = 0; clock < CLOCKS_PER_CPU; clock++)
        ioctl(cpu->events[clock], PERF_EVENT_IOC_PERIOD, &cpu->plan.periods[clock]);

    u64 end = clocks->stretch_end + (now_ns() - cpu->plan.start);

    clocks->restart_time = MAX(clocks->restart_time, end + LAST_TICK_PATIENCE_NS);
    cpu->should_have_ticked =
        clocks->program >= 0 && cpu->plan.start + 2 * cpu->plan.periods[0] <= end;
}

/* An offline CPU is no failure. */
static int open_cpu(struct clocks *clocks, int number)
{
    struct cpu_clocks *cpu = &clocks->cpus[number];
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(event),
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = NS_PER_SECOND};
    int error = 0;

    *cpu = (struct cpu_clocks){true, {-1, -1}, {-1, -1}, .ticks = cpu->ticks};
    for (int clock = 0; clock < CLOCKS_PER_CPU && !error; clock++) {
        cpu->events[clock] =
            (int)syscall(SYS_perf_event_open, &event, -1, number, -1, PERF_FLAG_FD_CLOEXEC);
        error = cpu->events[clock] < 0 ? -errno : 0;
    }
    error = error ?: link_cpu(clocks, cpu);
    if (error)
        close_cpu(cpu);
    return error == -ENODEV ? 0 : error;
}

/* The events of a CPU that has been offline never tick again. Returns how many CPUs have live ones.
 */
static long close_dead_clocks(struct clocks *clocks)
{
    SCOPED struct tick_timing *timings = alloc_zeroed(clocks->cpu_count * sizeof(*timings));
    bool is_known =
        clocks->program >= 0 && !bpf_map_lookup_elem(clocks->timings, &(u32){0}, timings);
    long live = 0;

    for (int number = 0; number < clocks->cpu_count; number++) {
        struct cpu_clocks *cpu = &clocks->cpus[number];

        if (is_known && cpu->should_have_ticked && cpu->ticks == timings[number].ticks)
            close_cpu(cpu);
        cpu->ticks = timings[number].ticks;
        live += cpu->is_open;
    }
    return live;
}

static int begin_stretch(struct clocks *clocks)
{
    long live = close_dead_clocks(clocks);
    bool lacks_cpus = live < clocks->cpu_count && live < sysconf(_SC_NPROCESSORS_ONLN);
    int error = 0;

    for (int number = 0; lacks_cpus && number < clocks->cpu_count; number++)
        if (!clocks->cpus[number].is_open)
            error = open_cpu(clocks, number) ?: error;
    clocks->restart_time = clocks->stretch_end =
        now_ns() + tick_plan_stretch_ns(&clocks->dice, clocks->frequency);
    for (int number = 0; number < clocks->cpu_count; number++)
        if (clocks->cpus[number].is_open)
            restart_cpu(clocks, &clocks->cpus[number]);
    return error;
}

/* A CPU that cannot be opened is tried again each time. What it missed shows in the totals. */
static void *keep_varying(void *context)
{
    struct clocks *clocks = context;

    for (;;) {
        struct timespec until = as_timespec(clocks->restart_time);

        if (!sem_clockwait(&clocks->stop, CLOCK_MONOTONIC, &until))
            return NULL;
        pthread_mutex_lock(&clocks->lock);
        begin_stretch(clocks);
        pthread_mutex_unlock(&clocks->lock);
    }
}

int clocks_open(struct clocks **opened, u32 frequency, int cpu_count)
{
    struct clocks *clocks = *opened = alloc_zeroed(sizeof(*clocks));

    *clocks = (struct clocks){.frequency = frequency,
                              .cpu_count = cpu_count,
                              .program = -1,
                              .cpus = alloc_zeroed(cpu_count * sizeof(*clocks->cpus)),
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    arc4random_buf(&clocks->dice, sizeof(clocks->dice));
    sem_init(&clocks->stop, 0, 0);

    int error =
        begin_stretch(clocks) ?: -pthread_create(&clocks->thread, NULL, keep_varying, clocks);

    clocks->has_thread = !error;
    return error;
}

int clocks_run(struct clocks *clocks, int program, int timings)
{
    int error = 0;

    pthread_mutex_lock(&clocks->lock);
    clocks->program = program;
    clocks->timings = timings;
    for (int number = 0; number < clocks->cpu_count; number++)
        if (clocks->cpus[number].is_open)
            error = link_cpu(clocks, &clocks->cpus[number]) ?: error;
    pthread_mutex_unlock(&clocks->lock);
    return error;
}

void clocks_close(struct clocks *clocks)
{
    if (!clocks)
        return;
    sem_post(&clocks->stop);
    if (clocks->has_thread)
        pthread_join(clocks->thread, NULL);
    for (int number = 0; number < clocks->cpu_count; number++)
        close_cpu(&clocks->cpus[number]);
    free(clocks->cpus);
    free(clocks);
}
