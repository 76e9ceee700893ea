/* Opens, configures, loads and attaches the BPF programs. */
#include "kernel/internal.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/page.h"
#include "kernel/kernel_types.h"
#include "kernel/support.h"
#include "target/process.h"

#include <errno.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define MIN_RING_SIZE (2U << 20)
#define MAX_RING_SIZE (32U << 20)
#define ENOUGH_DESCRIPTORS 128
#define CPU_PARTS_PER_CPU 1024
#define DENSE_HEAP_SAMPLE (64 * 1024)

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return log_is_verbose() && level != LIBBPF_DEBUG ? vfprintf(stderr, format, arguments) : 0;
}

/* Room for a third of a second of 1 KiB samples from every CPU. */
static u32 ring_size(const struct kernel *kernel)
{
    const struct features *features = &kernel->options.features;
    bool has_bursts = kernel->options.expects_new_files || features->vmem || features->rss ||
                      features->heap || features->statistics || features->wall ||
                      features->call_slices || kernel->options.has_periods;
    u64 wanted = (u64)kernel->options.frequency * kernel->cpu_count * 1024 / 3;
    u32 size = has_bursts ? 4 * MIN_RING_SIZE : MIN_RING_SIZE;

    while (size < wanted && size < MAX_RING_SIZE)
        size *= 2;
    return size;
}

/* What a run does not use is not verified, and takes no memory. */
static void configure_probes(struct kernel *kernel)
{
    const struct features *options = &kernel->options.features;
    struct tracer_bpf *bpf = kernel->bpf;
    struct bpf_map *for_probes[] = {
        bpf->maps.probe_actions, bpf->maps.probe_threads, bpf->maps.probed_threads,
        bpf->maps.shadow_stacks, bpf->maps.shadow_chunks, bpf->maps.parked_stacks,
    };

    bpf_program__set_autoload(bpf->progs.on_probe, options->has_probes);
    bpf_program__set_autoload(bpf->progs.on_linked_probe,
                              options->has_probes && kernel_has_uprobe_links());
    bpf_program__set_expected_attach_type(bpf->progs.on_linked_probe, ATTACH_MANY_UPROBES);
    bpf_program__set_autoload(bpf->progs.query_close_stack, options->has_probes);
    for (size_t i = 0; i < COUNT_OF(for_probes) && !options->has_probes; i++)
        bpf_map__set_max_entries(for_probes[i], 1);
    if (!options->count_calls) {
        bpf_map__set_max_entries(bpf->maps.call_paths, 1);
        bpf_map__set_max_entries(bpf->maps.call_times, 1);
    }
}

static void configure_memory(struct kernel *kernel)
{
    const struct features *features = &kernel->options.features;
    struct tracer_bpf *bpf = kernel->bpf;

    if (features->rss)
        bpf_map__set_max_entries(bpf->maps.cpu_parts, CPU_PARTS_PER_CPU * kernel->cpu_count);
    if (!features->statistics)
        bpf_map__set_max_entries(bpf->maps.contexts, 1);
    if (!features->statistics || !features->has_probes)
        bpf_map__set_max_entries(bpf->maps.countings, 1);
    if (!features_have_tallies(features))
        bpf_map__set_max_entries(bpf->maps.tallies, 1);
    if (!features->heap)
        bpf_map__set_max_entries(bpf->maps.blocks, 1);
    else if (features->heap_sample < DENSE_HEAP_SAMPLE)
        bpf_map__set_max_entries(bpf->maps.blocks, MAX_EXACT_BLOCKS);
    if (features->has_probes || kernel->options.group_count)
        bpf_map__set_max_entries(bpf->maps.pooled_captures, 2 * kernel->cpu_count + SPARE_CAPTURES);
}

static void configure_wall(struct kernel *kernel)
{
    const struct features *features = &kernel->options.features;
    struct tracer_bpf *bpf = kernel->bpf;

    bpf_program__set_autoload(bpf->progs.on_wait_end, features->wall);
    bpf_program__set_autoload(bpf->progs.find_threads, features->wall);
    bpf_program__set_autoload(bpf->progs.query_set_sleeper_stack, features->wall);
    bpf_program__set_autoload(bpf->progs.list_threads, features->lists_threads);
    if (!features->wall)
        bpf_map__set_max_entries(bpf->maps.wall_threads, 1);
}

/* Loading a walker later takes a moment, which a short-lived child or an exact count cannot spare.
 */
static bool needs_all_walkers(const struct kernel_options *options)
{
    return options->expects_new_files || options->features.has_probes || options->group_count;
}

static void configure(struct kernel *kernel)
{
    struct tracer_bpf *bpf = kernel->bpf;

    bpf->rodata->settings = (struct settings){
        .pid_namespace = process_own_pid_namespace(),
        .page_size = page_size(),
        /* The first stack lies at the top of the address space. */
        .code_address_mask = UINT64_MAX >> __builtin_clzll(getauxval(AT_RANDOM)),
        .wake_threshold = MIN(ring_size(kernel) / 8, MIN_RING_SIZE / 2),
        .max_walk_ns = kernel->options.max_walk_ns,
        .tick_ns = NS_PER_SECOND / kernel->options.frequency,
        .tick_allowance_ns = kernel->options.tick_allowance_ns,
        .walkers = UINT32_MAX,
        .features = kernel->options.features,
    };
    bpf_map__set_max_entries(bpf->maps.ring, ring_size(kernel));
    bpf_map__set_max_entries(bpf->maps.tick_captures, kernel->cpu_count);
    kernel->tick_parts = needs_all_walkers(&kernel->options) ? ALL_PARTS : PLUGIN_WALKERS;
    bpf_program__set_autoload(bpf->progs.on_tick, kernel->tick_parts == ALL_PARTS);
    kernel_choose_tracepoints(kernel);
    configure_probes(kernel);
    configure_memory(kernel);
    configure_wall(kernel);
    bpf_program__set_autoload(bpf->progs.query_forget_recent_functions,
                              kernel->options.has_periods);
}

/* A time namespace shifts the tracer's clock and not the kernel's. */
static void match_clocks(struct kernel *kernel)
{
    u64 before = now_ns(), kernel_now = 0;

    kernel_query(kernel->bpf->progs.query_kernel_clock, &kernel_now, sizeof(kernel_now));

    u64 after = now_ns();

    if (kernel_now < before || kernel_now > after)
        kernel->bpf->bss->clock_offset = before + (after - before) / 2 - kernel_now;
}

static int load(struct kernel *kernel)
{
    const struct features *features = &kernel->options.features;
    int error;

    kernel->cpu_count = libbpf_num_possible_cpus();
    if (kernel->cpu_count < 0)
        return kernel->cpu_count;
    if ((kernel->types = memfd_create("kernel types", MFD_CLOEXEC)) < 0)
        return -errno;
    kernel->types_path = alloc_printf("/proc/self/fd/%d", kernel->types);
    kernel->bpf = kernel_open_object(kernel, (features->has_probes ? ALL_PARTS : ~PROBES_BIT) &
                                                 (features->members ? ALL_PARTS : ~MEMBERS_BIT));
    if (!kernel->bpf)
        return -errno;
    configure(kernel);
    if ((error = kernel_types_write(kernel->types, bpf_object__btf(kernel->bpf->obj))
                     ?: tracer_bpf__load(kernel->bpf)))
        return error;
    match_clocks(kernel);
    /* A dump reports no cost, so it needs no timings. */
    if (!features->lists_threads) {
        kernel_time_entry(kernel);
        kernel_time_interrupt(kernel);
    }
    if ((error = kernel_attach_tracepoints(kernel)))
        return error;
    return kernel_open_ring(kernel);
}

static const char *remedy_for(int error)
{
    struct rlimit files = {RLIM_INFINITY, RLIM_INFINITY};

    getrlimit(RLIMIT_NOFILE, &files);
    if (error == -EPERM)
        return "run it with sudo, outside any sandbox or user namespace that forbids bpf()";
    /* libbpf takes a feature test that found no descriptor for a feature that the kernel lacks. */
    if (error == -EMFILE || error == -ENFILE || files.rlim_cur < ENOUGH_DESCRIPTORS)
        return "raise the limit on open files with `ulimit -n`";
    if (error == -ENOMEM)
        return "free some memory, or raise this cgroup's limit";
    return "run again with -v, and report what it prints with your kernel's version";
}

void kernel_log_load_failure(int error)
{
    log_error("cannot load the BPF programs: %s; %s", strerror(-error), remedy_for(error));
}

struct kernel *kernel_open(const struct kernel_options *options)
{
    struct kernel *kernel = alloc_zeroed(sizeof(*kernel));

    kernel->options = *options;
    kernel->tick_program = kernel->types = -1;
    libbpf_set_print(print_libbpf);

    int error = load(kernel);

    if (error) {
        kernel_log_load_failure(error);
    } else if (!kernel_file_key(kernel, (const void *)kernel_open)) {
        /* The unwinder reads the kernel's tree of mappings, and has failed to find the tracer's own
         * code in it. */
        log_error("this kernel keeps memory mappings in a way that the tracer does not know; "
                  "use a newer tracer, or report your kernel's version");
    } else {
        return kernel;
    }
    kernel_close(kernel);
    return NULL;
}

const struct kernel_options *kernel_options(const struct kernel *kernel)
{
    return &kernel->options;
}

void kernel_stop(struct kernel *kernel)
{
    kernel_stop_ticks(kernel);
    for (int source = 0; source < COST_SOURCE_COUNT; source++)
        kernel_stop_source(kernel, source);
    kernel->is_stopped = true;
}

void kernel_close(struct kernel *kernel)
{
    if (!kernel)
        return;
    kernel_stop(kernel);
    kernel_await_detacher(&kernel->detacher);
    array_free(&kernel->tracepoints);
    kernel_close_ring(kernel);
    if (kernel->tick_program >= 0)
        close(kernel->tick_program);
    if (kernel->types >= 0)
        close(kernel->types);
    free(kernel->types_path);
    tracer_bpf__destroy(kernel->bpf);
    free(kernel);
}
