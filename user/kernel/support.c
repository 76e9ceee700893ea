#include "kernel/support.h"

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/log.h"
#include "kernel/abilities.h"

#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define VERSION(major, minor, patch) ((major)*1000000UL + (minor)*1000UL + (patch))
#define UPGRADE "upgrade the kernel to 6.1.36 or later in the 6.1 series, or to 6.3.10 or later"

static unsigned long parse_version(const char *text)
{
    unsigned long parts[3] = {0};
    char *rest = (char *)text;

    for (int i = 0; i < 3; i++) {
        parts[i] = strtoul(rest, &rest, 10);
        if (*rest++ != '.')
            break;
    }
    return VERSION(parts[0], parts[1], MIN(parts[2], 999));
}

bool kernel_version_is_safe(const char *release, const char *build, const char *signature)
{
    const char *debian = strstr(build, "Debian ");
    const char *ubuntu = strrchr(signature, ' ');
    unsigned long version = parse_version(release);
    unsigned long upstream = parse_version(debian   ? debian + strlen("Debian ")
                                           : ubuntu ? ubuntu
                                                    : "");

    if (upstream / 1000 == version / 1000)
        version = MAX(version, upstream);
    /* In between, reading user memory from BPF can freeze the machine. */
    return version < VERSION(5, 19, 0) || version >= VERSION(6, 3, 10) ||
           (version >= VERSION(6, 1, 36) && version < VERSION(6, 2, 0));
}

static bool check_version(char *finding, size_t size)
{
    SCOPED struct buffer signature = {0};
    struct utsname system;

    uname(&system);
    buffer_read_file(&signature, "/proc/version_signature");

    bool is_safe = kernel_version_is_safe(system.release, system.version, buffer_text(&signature));

    snprintf(finding, size, "Linux %s%s", system.release,
             is_safe ? "" : " is too old to trace safely, as BPF can freeze it; " UPGRADE);
    return is_safe;
}

static bool check_btf(char *finding, size_t size)
{
    bool is_present = access(BTF_PATH, R_OK) == 0;

    snprintf(finding, size, "%s",
             is_present ? BTF_PATH
                        : "the kernel has no BTF type information at " BTF_PATH "; mount sysfs, or "
                          "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y");
    return is_present;
}

static bool has_capability(int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};

    syscall(SYS_capget, &header, sets);

    return sets[capability / 32].effective >> capability % 32 & 1;
}

static bool check_privilege(char *finding, size_t size)
{
    bool is_enough =
        has_capability(CAP_SYS_ADMIN) || (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));

    snprintf(finding, size, "%s",
             is_enough ? "may load BPF programs"
                       : "no privilege to load BPF programs, which takes root, or CAP_BPF and "
                         "CAP_PERFMON; run it with sudo");
    return is_enough;
}

static bool check_features(char *finding, size_t size)
{
    SCOPED struct buffer missing = {0};

    kernel_list_missing(&missing);
    if (missing.size)
        snprintf(finding, size, "the kernel lacks %s; " UPGRADE, buffer_text(&missing));
    else
        snprintf(finding, size, "the kernel has the program types, maps and helpers");
    return !missing.size;
}

const struct requirement kernel_requirements[] = {
    {"kernel", check_version},
    {"BTF", check_btf},
    {"privilege", check_privilege},
};
const size_t kernel_requirement_count = COUNT_OF(kernel_requirements);
const struct requirement kernel_features = {"features", check_features};

static bool is_met(const struct requirement *requirement)
{
    char finding[512];
    bool result = requirement->check(finding, sizeof(finding));

    if (!result)
        log_error("%s", finding);
    return result;
}

bool kernel_is_supported(bool needs_probes)
{
    struct utsname system;

    for (size_t i = 0; i < kernel_requirement_count; i++)
        if (!is_met(&kernel_requirements[i]))
            return false;
    uname(&system);
    /* From 6.1 every kernel has the features, and asking would only slow the start. */
    if (parse_version(system.release) >= VERSION(6, 1, 0) || !kernel_can_be_asked())
        return true;
    if (!is_met(&kernel_features))
        return false;
    if (needs_probes && !kernel_has_sleepable_uprobes()) {
        log_error("%s", NO_PROBES);
        return false;
    }
    return true;
}

static u32 read_limit(const char *path)
{
    SCOPED struct buffer text = {0};
    u32 limit = UINT32_MAX;

    if (!buffer_read_file(&text, path))
        limit = strtoul(buffer_text(&text), NULL, 10);
    return limit;
}

bool kernel_keeps_perf_for_admin(void)
{
    return !has_capability(CAP_SYS_ADMIN) &&
           (int)read_limit("/proc/sys/kernel/perf_event_paranoid") > 2;
}

u32 kernel_max_frequency(void)
{
    return read_limit("/proc/sys/kernel/perf_event_max_sample_rate");
}

u32 kernel_max_stack_depth(void)
{
    return read_limit("/proc/sys/kernel/perf_event_max_stack");
}

/* Before 6.10, a link of many uprobes fired only in the first thread of its process. */
bool kernel_has_uprobe_links(void)
{
    struct utsname system;

    uname(&system);
    return strverscmp(system.release, "6.10") >= 0;
}
