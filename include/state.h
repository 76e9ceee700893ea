/* The keys and values of the BPF maps that user space reads or writes. */
#pragma once

#include "contexts.h"
#include "memory_events.h"
#include "target_cost.h"

#define MAX_PROCESSES 16384
#define MAX_THREADS 32768
#define MAX_FILES 8192
#define SPARE_CAPTURES 14

/* What a run needs of the kernel. */
struct features {
    u64 heap_sample; /* the mean bytes between samples */
    bool script_frames;
    bool has_probes;
    bool count_calls;
    bool capture_at_calls;
    bool allocators; /* are probed, for the heap profile or for counters */
    bool heap;
    bool rss;
    bool vmem;
    bool wall;
    bool cgroup;
    bool members; /* are found by a test, and not only by their parents */
    bool names;   /* choose the processes */
    bool statistics;
    bool wait_slices; /* these two are for a time axis */
    bool call_slices;
    bool lists_threads;  /* for a dump */
    bool counter_stacks; /* for budgets */
};

/* Whether the kernel adds anything up by stack. */
SHARED_INLINE bool features_have_tallies(const struct features *features)
{
    return features->heap || features->rss || features->counter_stacks || features->wall;
}

/* Read-only once loaded, so the verifier drops the code that a run does not need. */
struct settings {
    u64 pid_namespace; /* the tracer's own; 0 for the initial one */
    u64 page_size;
    u64 code_address_mask; /* without the bits of a signature */
    u64 wake_threshold;
    u64 max_walk_ns;
    u64 tick_ns;           /* the CPU time that a tick stands for */
    u64 tick_allowance_ns; /* what a thread's ticks may cost it on average */
    struct features features;
    u32 walkers;       /* a bit for each runtime whose walker is loaded */
    bool is_never_set; /* for code that the verifier must see and must not follow */
};

/* What makes a process the target's, other than its parent. */
enum member_test {
    MEMBER_NEVER,
    MEMBER_BY_MOUNT_NAMESPACE,
    MEMBER_BY_CGROUP,
    MEMBER_BY_NAME,
    MEMBER_ALWAYS,
};

struct membership {
    u64 test;
    u64 cgroup_hierarchy; /* 0 is version 2 */
    u64 process_flags;    /* of a new member */
};

#define MAX_TARGET_NAMES 256
#define MEMBER_NAME_SIZE 64

/* Padded with zeros. The text has room to spare, so that a longer name that is cut equals none. */
struct member_name {
    char text[MEMBER_NAME_SIZE + 8];
};

enum process_flag {
    PROCESS_FOLLOW_CHILDREN = 1,
    PROCESS_AWAITS_EXEC = 2,    /* a launched command, while it still runs the tracer's code */
    PROCESS_BORROWS_MEMORY = 4, /* a child of vfork */
};

/* Keyed by pid. */
struct process_state {
    u64 image; /* names one program in one process: fork and exec each make a new one */
    u64 flags;
    u64 resident_pages[PAGE_KIND_COUNT]; /* the kernel's shared counts plus one; 0 if unknown */
    u64 mapping_sequence;
    u64 lost_mappings;
    u64 stack_pages;
    u64 uprobe_area;
    u64 cgroups;      /* the kernel's set, when the image began; 0 if that was before the attach */
    u64 page_samples; /* these three are for bpf/event/pages.bpf.c */
    u64 highest_break;
    u64 last_release;
};

/* Exact, also where stacks are sampled. */
enum thread_count {
    THREAD_TICKS,

    THREAD_FAULTS,
    THREAD_RESIDENT_GROWTH,
    THREAD_MAPPING_CALLS,
    THREAD_FIRST_SLOT,
    THREAD_ALLOCS = THREAD_FIRST_SLOT + SLOT_ALLOCS,
    THREAD_ALLOC_BYTES,
    THREAD_FREES,
    THREAD_COUNT_COUNT = THREAD_FIRST_SLOT + COUNTER_SLOTS,
};

/* Keyed by struct thread_key. Stays right when the ring buffer overflows. */
struct thread_state {
    u64 counts[THREAD_COUNT_COUNT];
    struct cost_budget tick_budget;
    u64 runtime_hints[RUNTIME_COUNT];
    u64 announced;
    struct fault_pacing faults;
    struct page_places pages;
    struct context_place place; /* as of its last keyed stack */
    u64 place_label;
    u64 awaits_gil;
    struct mapping_order mapping_call; /* the one that it is in */
    char comm[COMM_SIZE];
};

/* Kept per CPU. */
struct counters {
    u64 lost_ticks;          /* the ring buffer was full */
    u64 untracked_ticks;     /* the thread map was full */
    u64 skipped_ticks;       /* by the kernel, as it was throttling or too late */
    u64 untracked_processes; /* the process map was full */
    u64 too_deep_cgroups;
    u64 lost_events;
    u64 lost_reports; /* of statistics */
    u64 untracked_contexts;
    u64 unfollowed_forks;
    u64 lost_mappings;
    u64 unaffordable_stacks; /* of mapping calls */
    u64 untracked_switches;
    u64 wall_sampled_ns; /* off the CPU, in waits of which only a sample got a stack */
    u64 fault_samples;
    u64 lost_page_changes;
    u64 unplaced_growth; /* in bytes */
    u64 heap_samples;
    u64 lost_blocks;
    u64 untallied;        /* samples for which the map of stacks had no room */
    u64 untracked_blocks; /* and the map of blocks */
    u64 unfinished_allocations;
};

#define VDSO_FILE_KEY 1

/* Keyed by file key. */
struct file_state {
    u32 root_node; /* of its unwind table; 0 if it has none */
    u32 depth;
    runtime_mask runtimes; /* whose interpreters it holds */
    u32 first_page;        /* in the archive that it is mapped from, or 0 */
    u32 generated_offset;  /* of code that a runtime's compiler has made, which its step leaves */
    u32 generated_size;
};

/* A library that is mapped from inside an archive is known by where its code lies there. */
SHARED_INLINE u64 archive_member_key(u64 archive_key, u64 code_offset)
{
    return hash_mix(hash_mix(archive_key, code_offset), 0);
}

struct mapping_info {
    u64 start;
    u64 end;
    u64 file_offset; /* of `start` */
    u64 file_key;    /* 0 if no file backs it */
    u64 flags;       /* enum area_flag */
    u64 file;        /* the kernel's struct */
};

#define MAPPING_COPY_WORDS 32

/* Scratch space, which the BPF stack has no room for. */
struct mapping_scratch {
    u64 words[MAPPING_COPY_WORDS];
    struct mapping_info neighbour;
    u64 slot_end; /* after a search: the last address of the mapping, or of the hole */
};

struct code_mapping {
    struct mapping_info info;
    struct file_state file;
    u64 file_is_known;
};

struct runtime_key {
    u64 image;
    u64 runtime;
};

/* What a runtime's user half tells its walker about one process. */
struct runtime_config {
    u32 is_everywhere;  /* it has frames even where the native stack does not enter its file */
    u16 never_compiles; /* so its step need not be loaded */
    u16 has_tasks;      /* so the functions that label them must be */
    u64 words[47];
};

/* Arguments of the programs that user space calls. */
struct file_query {
    u64 address;
    u64 key;
    u64 inode;
};

struct symbol_query {
    u64 address;
    char name[256];
};
