/* The target's processes: what each has mapped, and which runtimes are attached to it. */
#pragma once

#include "model/files.h"
#include "model/subscriber.h"
#include "target/containers.h"
#include "target/environment.h"

/* One executable mapping. BPF needs no such list; attaching and finishing a walk do. */
struct module {
    struct mapping mapping;
    struct file *file; /* null if anonymous or unreadable */
};

/* A module of the scan before the last. Its file may have been let go since. */
struct former_module {
    struct mapping mapping; /* with an empty path */
    u64 file_key;           /* 0 for generated code */
};

#define MAX_FOUND_ALLOCATORS 8

struct attachment {
    struct runtime_instance instance;
    u32 mismatches;
    u64 settled_for;  /* a hash of the files that it is attached to, or was given up on for */
    u64 next_attempt; /* while it is partial */
    u32 attempts;
    u32 has_more_allocators;
    u64 allocators[MAX_FOUND_ALLOCATORS];
    bool is_muted;
    bool is_published; /* its walker has a config */
    bool has_copies;   /* of its interpreter, of which only one is read */
};

/* One image: after exec, the same pid is another struct process. */
struct process {
    u64 image;
    u32 pid;
    char name[COMM_SIZE];
    u64 scan_time;
    pid_t scanned_tid;   /* while the files of its last scan are pending, else 0 */
    u32 waiting_samples; /* they need its modules, also after its end */
    u64 resident_peak;   /* the kernel's, at the last reading; 0 before the first */
    ARRAY(struct module) modules;
    ARRAY(struct former_module) former_modules; /* for samples that are older than the last scan */
    struct attachment *attachments[RUNTIME_COUNT];
    u64 next_task_search; /* see task_labels.h */
    u64 task_search_interval;
    struct file *program;
    const struct environment *next_environment; /* of a command that has not started, else null */
    char runtime_name[MAX_VERSION_SIZE]; /* of the first attached, if any, with its version */
    bool is_named; /* by the user; recording ends with the last such process */
    struct origin origin;
    bool has_ended;
    bool was_replaced; /* by exec */
    bool missed_frees; /* its probes were off for a while */
    bool is_gone;      /* this sweep frees it, so all pointers to it must go */
    u8 idle_sweeps;
    u8 missing_sweeps;
};

struct processes {
    struct files *files;
    struct table by_image;
    struct containers containers;
    u32 seen_runtimes;               /* a bit for each that has been attached to any */
    struct origin shared_origin;     /* of all processes, if the target is one container or pod */
    ARRAY(struct process *) exited;  /* or replaced by exec; kept for their last ticks */
    ARRAY(struct process *) loading; /* those with a `scanned_tid` */
    struct subscribers *subscribers;
    u64 next_task_search;
    bool has_new_seekers;
};

void processes_init(struct processes *processes, struct files *files,
                    struct subscribers *subscribers);
void processes_free(struct processes *processes);

/* Adds it if it is new. `pid` may be 0 if it is not known. */
struct process *processes_get(struct processes *processes, u64 image, u32 pid);
/* Null if it is not known. */
struct process *processes_find(const struct processes *processes, u64 image);
struct process *processes_on_event(struct processes *processes,
                                   const struct process_record *record);

/* Returns false if the process has gone too soon. */
bool processes_find_origin(struct processes *processes, struct process *process);

/* A scan reads the mappings through a live thread, loads new files and attaches runtimes. The
 * second only reads the mappings, if there are new files, and processes_finish_scans() does the
 * rest. */
int processes_scan(struct processes *processes, struct process *process, pid_t tid);
int processes_start_scan(struct processes *processes, struct process *process, pid_t tid);

/* For a process that may yet load a runtime, and may have no tick that tells of it. Scans it, ever
 * less often the longer ago `since` is. Returns the interval that holds now. */
u64 processes_scan_if_due(struct processes *processes, struct process *process, u64 since,
                          u64 shortest_ns, u64 longest_ns);

/* Finishes the scans whose files have been loaded by now, or if `waits`, all of them. */
void processes_finish_scans(struct processes *processes, bool waits);

/* Removes from the kernel's map the processes that are gone. */
void processes_untrack_exited(struct processes *processes);

/* False also if the image is not known. */
bool processes_has_ended(const struct processes *processes, u64 image);

/* For table_sweep(), where keys start with an image. */
bool processes_keep_unless_gone(void *processes, const void *image, void *value);
void processes_forget_gone(struct processes *processes);

/* These are null if there is none. */
const struct module *process_program_module(const struct process *process);
const struct module *process_module_at(const struct process *process, u64 address);

/* From the environment that its program starts with, or null. The caller frees it. */
char *process_getenv(const struct process *process, const char *name);
