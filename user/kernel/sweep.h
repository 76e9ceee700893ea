/* The part of the kernel interface that lets a long recording forget. See stack/sweep.h. */
#pragma once

#include "kernel/uprobes.h"

/* Has BPF send each function and keyed stack again, when it next meets them. */
void kernel_forget_sent_keys(struct kernel *kernel);

/* Visits every word in the values of a map. Most are no keys. */
typedef void kernel_word_fn(void *context, u64 word);

void kernel_each_word(const struct kernel *kernel, const char *map, kernel_word_fn *visit,
                      void *context);

/* See bpf/track/bank.h. These take a tally's key, or a call path's stack. */
bool kernel_bank_is_active(const struct kernel *kernel, u64 key);
void kernel_switch_banks(struct kernel *kernel);

static inline u64 key_without_bank(u64 key)
{
    return key > 1 ? key | 1 : 0;
}
