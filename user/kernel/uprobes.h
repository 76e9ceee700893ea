/* The part of the kernel interface that probes need. */
#pragma once

#include "kernel/kernel.h"
#include "probe.h"

#include <sys/types.h>

struct uprobe {
    u32 offset;
    u32 semaphore_offset; /* 0 if it has none */
    union probe_site site;
    bool is_hot; /* it is likely to be hit far more than the others */
};

/* Probes the tracer itself, to see that probes are safe here and what their traps cost. No target
 * may be probed unless this succeeds. Logs a failure. */
int kernel_try_probes(struct kernel *kernel);

/* Returns its id, which is one more than the last, or a negative errno. */
int kernel_add_action(struct kernel *kernel, const struct probe_action *action);

/* Attaches all or none, in the file that this process has mapped at `image`. They fire in every
 * thread of `tid`'s process, also in a file that is mapped later, for as long as `tid` lives.
 * `uprobes` must outlast the links. */
struct uprobe_links;
int kernel_attach_uprobes(struct kernel *kernel, pid_t tid, const void *image,
                          const struct uprobe *uprobes, size_t count, struct uprobe_links **links);

/* In the background, because the kernel waits out a grace period for each. `links` may be null. */
void kernel_detach_uprobes(struct kernel *kernel, struct uprobe_links *links);
size_t kernel_detach_backlog(const struct kernel *kernel);

/* In all processes together, with those that wait to be detached. */
size_t kernel_live_uprobes(const struct kernel *kernel);

/* A forked child has its parent's breakpoints, and pays for them. This frees those not probed. */
void kernel_clear_inherited_uprobes(struct kernel *kernel, const struct uprobe_links *links);

void kernel_enable_probes(struct kernel *kernel, bool enabled);

/* `window` is 0 between two. */
void kernel_set_probe_window(struct kernel *kernel, enum windowed_probes probes, u64 window);

/* Summed over the CPUs. */
struct probe_counters kernel_probe_counters(const struct kernel *kernel);

/* Ends the calls that are still open, so that their time counts. */
void kernel_close_shadow_stacks(struct kernel *kernel);
