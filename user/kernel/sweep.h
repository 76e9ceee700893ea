/* The part of the kernel interface that lets a long recording forget. See stack/sweep.h. */
#pragma once

#include "kernel/uprobes.h"

/* Has BPF send each function and keyed stack again, when it next meets them. */
void kernel_forget_sent_keys(struct kernel *kernel);

/* Every word in the maps that can hold the key of a function, a stack or a call path for longer
 * than one event. Most are no keys. The second is for the calls that are open only. */
typedef void kernel_word_fn(void *context, u64 word);

void kernel_each_held_word(const struct kernel *kernel, kernel_word_fn *visit, void *context);
void kernel_each_open_call_word(const struct kernel *kernel, kernel_word_fn *visit, void *context);

/* See bpf/probes/bank.h. These take a tally's key, or a call path's stack. */
bool kernel_bank_is_active(const struct kernel *kernel, u64 key);
void kernel_switch_banks(struct kernel *kernel);

static inline u64 key_without_bank(u64 key)
{
    return key > 1 ? key | 1 : 0;
}

/* False if there is none. */
bool kernel_call_path(const struct kernel *kernel, u64 key, struct call_path *path);

void kernel_forget_tally(struct kernel *kernel, u64 key);
void kernel_forget_call_path(struct kernel *kernel, u64 key);
void kernel_forget_call_times(struct kernel *kernel, u64 function);
