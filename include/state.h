/* The keys and values of the BPF maps that user space reads or writes. */
#pragma once

#include "record.h"
#include "runtime/list.h"

#define MAX_PROCESSES 16384
#define MAX_THREADS 32768
#define MAX_FILES 8192

/* Read-only once loaded, so the verifier drops the code that a run does not need. */
struct settings {
    u64 pid_namespace; /* the tracer's own; 0 for the initial one */
    u64 wake_threshold;
    u64 tick_allowance_ns; /* what a thread's ticks may cost it on average */
    bool script_frames;
    bool has_probes;
    bool count_calls;
    bool capture_at_calls;
};

enum process_flag {
    PROCESS_FOLLOW_CHILDREN = 1,
    PROCESS_AWAITS_EXEC = 2, /* a launched command, while it still runs the tracer's code */
};

/* Keyed by pid. */
struct process_state {
    u64 image; /* names one program in one process: fork and exec each make a new one */
    u64 flags;
};

/* Keyed by struct thread_key. Stays right when the ring buffer overflows. */
struct thread_state {
    u64 ticks;
    u64 debt_ns; /* what ticks have cost beyond the allowance */
    u64 runtime_hints[RUNTIME_COUNT];
    u64 announced;
    char comm[COMM_SIZE];
};

/* Kept per CPU. */
struct counters {
    u64 tick_ns;
    u64 untracked_ticks;     /* the thread map was full */
    u64 untracked_processes; /* the process map was full */
    u64 lost_events;
};

#define VDSO_FILE_KEY 1

/* Keyed by file key. */
struct file_state {
    u32 root_node; /* of its unwind table; 0 if it has none */
    u16 depth;
    u16 runtimes; /* one bit for each runtime whose interpreter it holds */
};

struct runtime_key {
    u64 image;
    u64 runtime;
};

/* What a runtime's user half tells its walker about one process. */
struct runtime_config {
    u64 is_everywhere; /* it has frames even where the native stack does not enter its file */
    u64 words[31];
};

/* Arguments of the programs that user space calls. */
struct file_query {
    u64 address;
    u64 key;
};

struct symbol_query {
    u64 address;
    char name[256];
};
