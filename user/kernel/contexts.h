/* The part of the kernel interface that statistics need. */
#pragma once

#include "kernel/kernel.h"

/* 0 if there is no such context. */
u64 kernel_context_serial(const struct kernel *kernel, struct context_key key);

/* Does nothing if a context with another serial number has taken the key. */
void kernel_forget_context(struct kernel *kernel, struct context_key key, u64 serial);

/* Has BPF answer this process's questions. Returns a descriptor that can only read the answers, or
 * a negative errno. `id` is the map's. */
int kernel_share_statistics(struct kernel *kernel, u32 pid, const char *const names[COUNTER_SLOTS],
                            u32 *id);
void kernel_set_counted_slots(struct kernel *kernel, u32 slots);
