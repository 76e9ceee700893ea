/* The loaded BPF programs and their maps. Nothing is pinned: when the tracer ends, in whatever
 * way, the kernel detaches and frees it all. */
#pragma once

#include "state.h"
#include "target_cost.h"
#include "unwind.h"

#define MAX_EVENTS 16

/* Tracepoint programs that are loaded, attached and detached together. */
struct tracepoint_group {
    /* Their names, then null. Of two that work together, the one that ends what the other begins
     * comes first, as they are attached in this order. */
    const char *const *programs;
    enum cost_source source;
};

struct kernel_options {
    u32 frequency;
    bool expects_new_files; /* their first samples are large */
    struct features features;
    struct tracepoint_group groups[MAX_EVENTS]; /* those of the events */
    size_t group_count;
    bool has_periods;
    u64 max_walk_ns;
    u64 tick_allowance_ns; /* what a thread's ticks may cost it on average */
};

/* These log a failure. */
struct kernel *kernel_open(const struct kernel_options *options);
/* Well before the ticks start, so that the first comes at no particular time after that. */
int kernel_open_clocks(struct kernel *kernel);
int kernel_start_ticks(struct kernel *kernel);

void kernel_stop(struct kernel *kernel);
void kernel_close(struct kernel *kernel);

const struct kernel_options *kernel_options(const struct kernel *kernel);

/* The ring buffer. Its descriptor polls readable when BPF wants it read soon. */
typedef void kernel_record_fn(void *context, const void *record, size_t size);

int kernel_ring_fd(const struct kernel *kernel);
/* False if it ran out of time before the ring was empty. */
bool kernel_drain(struct kernel *kernel, kernel_record_fn *handle, void *context);
/* Before long work. Until the next drain, a thread moves the records to memory. */
void kernel_hold_records(struct kernel *kernel);

/* Processes. From here on, BPF follows those that become members. */
void kernel_set_membership(struct kernel *kernel, const struct membership *membership);
int kernel_add_member_id(struct kernel *kernel, u64 cgroup_or_namespace);
int kernel_add_member_name(struct kernel *kernel, const char *name);

/* Returns the new image, or 0. */
u64 kernel_track_process(struct kernel *kernel, u32 pid, u64 flags);
struct process_state kernel_process(const struct kernel *kernel, u32 pid); /* zeros if unknown */

int kernel_set_runtime(struct kernel *kernel, u64 image, enum runtime_id runtime,
                       const struct runtime_config *config);
void kernel_forget_runtime(struct kernel *kernel, u64 image, enum runtime_id runtime);
void kernel_forget_runtimes(struct kernel *kernel, u64 image);

/* Has samples tell the length of the file that the tracer has mapped at `address`. It must stay
 * mapped until its entry in `perf_maps` is removed. */
void kernel_watch_perf_map(struct kernel *kernel, u64 image, const void *address);

/* The hash maps, by their names in bpf/, so that an event needs no code in this folder. An entry
 * for which `visit` returns true is removed. */
typedef bool kernel_visit_fn(void *context, const void *key, const void *value);

void kernel_each_entry(const struct kernel *kernel, const char *map, kernel_visit_fn *visit,
                       void *context);
bool kernel_find_entry(const struct kernel *kernel, const char *map, const void *key, void *value);
void kernel_remove_entry(struct kernel *kernel, const char *map, const void *key);

/* Summed over the CPUs. */
struct counters kernel_counters(const struct kernel *kernel);

/* Code. The key of a file that this process has mapped at `address`, or 0. */
u64 kernel_file_key(const struct kernel *kernel, const void *address);
int kernel_set_rule(struct kernel *kernel, u32 index, const struct unwind_rule *rule);

/* The nodes of its unwind table. Their ids are never used again. */
struct kernel_file {
    u32 first_node;
    u32 node_count;
};

/* If the rows find no room, it returns an error and registers the file without them. */
int kernel_add_file(struct kernel *kernel, u64 key, const struct unwind_row *rows, size_t count,
                    struct file_state file, struct kernel_file *added);
void kernel_remove_file(struct kernel *kernel, u64 key, struct kernel_file added);

/* The caller frees it. */
char *kernel_symbol(const struct kernel *kernel, u64 address);
