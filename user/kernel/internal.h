/* Shared by the files that implement kernel.h. */
#pragma once

#include "base/array.h"
#include "kernel/clocks.h"
#include "kernel/cost.h"
#include "kernel/uprobes.h"

#include "slice_record.h"
#include "wall_time.h"

#include "tracer.skel.h"

#include <bpf/bpf.h>
#include <pthread.h>
#include <semaphore.h>

/* BPF_TRACE_UPROBE_MULTI, which Debian 12's headers and libbpf do not have. */
#define ATTACH_MANY_UPROBES 48

/* The parts that a copy of the programs can be without. Each runtime has two bits. */
#define WALKER_BIT(runtime) (1ULL << (runtime))
#define STEP_BIT(runtime) (WALKER_BIT(runtime) << RUNTIME_COUNT)
#define TASKS_BIT (1ULL << 2 * RUNTIME_COUNT)
#define PROBES_BIT (TASKS_BIT << 1)
#define MEMBERS_BIT (TASKS_BIT << 2)
#define ADD_WALKER(name) | WALKER_BIT(RUNTIME_##name) | STEP_BIT(RUNTIME_##name)
#define PLUGIN_WALKERS (0 FOR_EACH_PLUGIN_RUNTIME(ADD_WALKER))
#define ALL_PARTS UINT64_MAX

/* Threads that take links from a pipe and destroy them. */
struct detacher {
    int pipe[2];
    pthread_t threads[16];
    size_t thread_count;
    s64 backlog;
    s64 live_uprobes; /* in all links, also those of the backlog */
};

/* While there is a holder, only that thread reads the ring buffer and adds to `held`. */
struct ring {
    struct ring_buffer *reader;
    kernel_record_fn *handle;
    void *context;
    u64 deadline;
    ARRAY(u64) held; /* each record after its size */
    size_t next_held;
    pthread_t holder;
    sem_t stop;
    bool has_holder;
    bool is_holding;
};

struct tracepoint {
    const struct bpf_program *program;
    enum cost_source source;
    struct bpf_link *link; /* null once it is detached */
};

struct kernel {
    struct kernel_options options;
    struct tracer_bpf *bpf;
    int types; /* a file of those kernel types that the programs name */
    char *types_path;
    struct ring ring;
    ARRAY(struct tracepoint) tracepoints;
    bool is_stopped;
    struct unit_costs unit_costs;
    struct clocks *clocks;
    int tick_program;
    u64 tick_parts;
    int walker_error;
    int cpu_count;
    u64 last_image;
    u32 last_node;
    u32 live_nodes;
    u32 action_count;
    struct detacher detacher;
};

#define MAP_FD(kernel, name) bpf_map__fd((kernel)->bpf->maps.name)

/* Runs one of the programs in queries.bpf.c. */
int kernel_query(const struct bpf_program *program, void *query, size_t size);

int kernel_map_update(int map, const void *key, const void *value);

void kernel_visit_map(const struct bpf_map *map, kernel_visit_fn *visit, void *context);

/* For a per-CPU array with one value, made of u64 words. */
void kernel_sum_over_cpus(const struct kernel *kernel, int map, void *sum, size_t size);

void kernel_choose_tracepoints(struct kernel *kernel);
int kernel_attach_tracepoints(struct kernel *kernel);
int kernel_attach_tracepoint(struct kernel *kernel, const struct bpf_program *program,
                             enum cost_source source);

/* These fill in the unit costs. */
void kernel_time_entry(struct kernel *kernel);
void kernel_time_interrupt(struct kernel *kernel);

/* How many ns the tracer now takes for a system call that does next to nothing. */
u64 kernel_time_system_call(void);

int kernel_open_ring(struct kernel *kernel);
void kernel_close_ring(struct kernel *kernel);

void kernel_await_detacher(struct detacher *detacher);

/* Returns null and sets errno on failure. */
struct tracer_bpf *kernel_open_object(const struct kernel *kernel, u64 parts);

/* Opens one that shares the first one's maps, with no program chosen. The caller destroys it, also
 * after a failure. */
int kernel_open_copy(const struct kernel *kernel, u64 parts, struct tracer_bpf **copy);

void kernel_log_load_failure(int error);

/* Makes sure that the tick's program has these parts, and replaces it if it must. */
int kernel_add_tick_parts(struct kernel *kernel, u64 parts);
void kernel_stop_ticks(struct kernel *kernel);
