/* The part of the kernel interface that the event wall needs. */
#pragma once

#include "base/buffer.h"
#include "kernel/kernel.h"
#include "shadow_stacks.h"
#include "slice_record.h"
#include "wall_time.h"

/* Finds the threads that BPF has not seen yet. Returns a struct sleeper for each that is off the
 * CPU with no stack. The caller frees them. */
struct buffer kernel_find_threads(struct kernel *kernel);

/* False if the thread has run since it was found. */
bool kernel_set_sleeper_stack(struct kernel *kernel, struct sleeper *sleeper);

/* What a walk outside the kernel needs from it. */
struct settings kernel_settings(const struct kernel *kernel);
struct probe_control kernel_probe_control(const struct kernel *kernel);
bool kernel_read_probe_table(const struct kernel *kernel, enum probe_table table, const void *key,
                             void *value);

void kernel_start_wall_clock(struct kernel *kernel, u64 time);

/* Once stacks are over their budget, attaches the program that takes them as system calls end. It
 * runs for every process, so it is not attached before. */
void kernel_let_waits_defer(struct kernel *kernel);
bool kernel_waits_are_deferred(const struct kernel *kernel);

/* Points into BPF's variables, which its programs use meanwhile. */
volatile struct slice_control *kernel_slice_control(struct kernel *kernel, enum slice_kind kind);

/* For a dump: a struct listed_thread for each thread of the target. */
struct buffer kernel_list_threads(struct kernel *kernel);
