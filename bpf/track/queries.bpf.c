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

    struct file *file = (struct file *)mapping.file;

    query->key = mapping.file_key;
    query->inode = (u64)BPF_CORE_READ(file, f_inode);
    return 0;
}

/* Far cheaper than reading all of /proc/kallsyms, and it works where that hides addresses. */
SEC("syscall")
int query_kernel_symbol(struct symbol_query *query)
{
    static const char format[] = "%ps";
    u64 name[sizeof(query->name) / sizeof(u64)] = {0};
    u64 address = query->address;

    bpf_snprintf((char *)name, sizeof(name), format, &address, sizeof(address));
    __builtin_memcpy(__builtin_assume_aligned(query->name, sizeof(u64)), name, sizeof(name));
    return 0;
}

SEC("syscall")
int query_kernel_clock(u64 *now)
{
    *now = bpf_ktime_get_ns();
    return 0;
}
