/* Keeps a model of each address space in step with the kernel: puts the calls in order, checks the
 * outcome against the kernel's counters, and reads /proc again where they differ. */
#pragma once

#include "event/vmem/regions.h"
#include "stack/stacks.h"
#include "model/threads.h"

struct vmem {
    struct threads *threads;
    struct stacks *stacks;
    struct timeline *timeline;
    u64 start_time;
    struct ledger ledger;
    struct table by_image;
    ARRAY(struct space *) live;
    const struct process *last_ended;

    u64 resynchronisations;
    u64 ended_out_of_step; /* processes */
    u64 resident_age_ns;   /* of the oldest reading by category; UINT64_MAX if there is none */
};

void vmem_init(struct vmem *vmem, struct threads *threads, struct stacks *stacks,
               struct timeline *timeline);
void vmem_free(struct vmem *vmem);

/* For a process that was running before. */
void vmem_seed(struct vmem *vmem, struct process *process);

void vmem_on_call(struct vmem *vmem, const struct mapping_record *record, size_t size);

/* After an exit or an exec. `lost_calls` is the kernel's count for it. */
void vmem_on_process_end(struct vmem *vmem, const struct process *process, u64 lost_calls);

/* For each time that the ring buffer has been read. */
void vmem_after_drain(struct vmem *vmem);

/* Takes a reading of the process's size, which must have been made just now. */
void vmem_check_size(struct vmem *vmem, const struct process *process, u64 reserved);

void vmem_read_resident(struct vmem *vmem);

/* False if its mappings are not known, or not any more. */
bool vmem_process_totals(const struct vmem *vmem, const struct process *process,
                         u64 bytes[MAX_CATEGORIES][GAUGE_COUNT], u64 peaks[GAUGE_COUNT]);

void vmem_give_values(struct vmem *vmem);

/* For when recording has stopped. */
void vmem_finish(struct vmem *vmem);

/* From `time` on, peaks are counted from what there is now. */
void vmem_restart_peaks(struct vmem *vmem, u64 time);

/* For a sweep. The first drops the empty accounts, and marks the stacks of the rest by id. */
void vmem_sweep_accounts(struct vmem *vmem, bool *stack_marks);
void vmem_each_waiting_stack(const struct vmem *vmem, void (*visit)(void *context, u64 key),
                             void *context);
bool vmem_holds(const struct vmem *vmem, const struct process *process);
void vmem_forget_gone(struct vmem *vmem);
