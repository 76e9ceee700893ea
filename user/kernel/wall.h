/* The part of the kernel interface that the event wall needs. */
#pragma once

#include "kernel/kernel.h"
#include "wall_time.h"

/* Finds the threads that BPF has not seen yet, and has it send the stacks of those that sleep.
 * `between` is called between rounds, to empty the ring buffer. */
void kernel_find_threads(struct kernel *kernel, void (*between)(void *context), void *context);

void kernel_start_wall_clock(struct kernel *kernel, u64 time);

/* Once stacks are over their budget, attaches the program that takes them as system calls end. It
 * runs for every process, so it is not attached before. */
void kernel_let_waits_defer(struct kernel *kernel);
bool kernel_waits_are_deferred(const struct kernel *kernel);
