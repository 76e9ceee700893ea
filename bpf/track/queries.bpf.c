/* Programs that the tracer calls to ask the kernel something. They are attached to nothing. */
#include "track/mapping.h"
#include "track/maps.h"

/* The key of a file that the tracer has mapped is its key in the target too. */
SEC("syscall")
int query_file_key(struct file_query *query)
{
    struct mapping_info mapping = {0};
    struct mapping_scratch scratch = {0};

    mapping_find(query->address, &mapping, &scratch);
    query->key = mapping.file_key;
    return 0;
}

/* From now on, a sample says how long the file that the tracer has mapped here was. */
SEC("syscall")
int query_watch_perf_map(struct perf_map_query *query)
{
    struct mapping_info mapping = {0};
    struct mapping_scratch scratch = {0};
    u64 image = query->image;

    mapping_find(query->address, &mapping, &scratch);

    struct file *file = (struct file *)mapping.file;
    u64 inode = (u64)BPF_CORE_READ(file, f_inode);

    return (int)bpf_map_update_elem(&perf_maps, &image, &inode, BPF_ANY);
}

/* Far cheaper than reading all of /proc/kallsyms, and it works where that hides addresses. */
SEC("syscall")
int query_kernel_symbol(struct symbol_query *query)
{
    static const char format[] = "%ps";
    char name[sizeof(query->name)] = {0};
    u64 address = query->address;

    bpf_snprintf(name, sizeof(name), format, &address, sizeof(address));
    __builtin_memcpy(query->name, name, sizeof(name));
    return 0;
}

SEC("syscall")
int query_kernel_clock(u64 *now)
{
    *now = bpf_ktime_get_ns();
    return 0;
}
