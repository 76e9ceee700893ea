/* Finds out what the kernel can do by asking it, as distributions backport much of BPF. */
#pragma once

#include "base/buffer.h"

/* False where bpf() is forbidden, so that every feature would seem to be missing. */
bool kernel_can_be_asked(void);

/* Appends the names of what the tracer needs and the kernel lacks, with commas between. */
void kernel_list_missing(struct buffer *missing);

#define NO_PROBES                                                                                  \
    "the kernel lacks sleepable uprobes, which heap, calls, probe files and statistics need; "     \
    "record without those, or use Linux 6.1.36 or later with CONFIG_UPROBE_EVENTS"

/* Only probes need these, so ticks work without. */
bool kernel_has_sleepable_uprobes(void);
