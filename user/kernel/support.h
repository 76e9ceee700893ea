/* What the tracer needs of the kernel, checked before anything is loaded. */
#pragma once

#include "types.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

struct requirement {
    const char *name;
    /* Writes what it found; if that is not enough, the cause and the remedy. */
    bool (*check)(char *finding, size_t size);
};

extern const struct requirement kernel_requirements[];
extern const size_t kernel_requirement_count;
/* This one can be checked only once those are met. */
extern const struct requirement kernel_features;

/* Logs the first requirement that is not met. */
bool kernel_is_supported(bool needs_probes);

/* Debian's and Ubuntu's kernels have levels of perf_event_paranoid that CAP_PERFMON does not pass.
 */
bool kernel_keeps_perf_for_admin(void);

/* Above this rate the kernel drops ticks. It may lower the limit at any time. */
u32 kernel_max_frequency(void);

/* Of its own stacks. It cannot change while a program that takes them is loaded. */
u32 kernel_max_stack_depth(void);

/* False for the versions that BPF can freeze, which no test could find safely. `build` and
 * `signature` are uname's version and Ubuntu's /proc/version_signature: distributions keep the
 * patch level out of the release. */
bool kernel_version_is_safe(const char *release, const char *build, const char *signature);

/* Whether one link can hold many uprobes. They then detach at once, where each else takes the
 * kernel a twentieth of a second. */
bool kernel_has_uprobe_links(void);
