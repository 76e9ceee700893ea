/* A copy of /proc/PID/maps is stale after every exec, dlopen and dlclose, and a stale copy gives
 * wrong names. So each sample asks the kernel's tree of mappings itself. bpf_find_vma() would do
 * that once per interrupt only; this reads the tree without a lock, and checks what it finds. */
#include "core/mapping.h"
#include "state.h"

#define VM_EXEC 4

/* A reference to a node of the maple tree carries the node's type in its low bits. */
#define NODE_ADDRESS(reference) ((reference) & ~255ULL)
#define NODE_TYPE(reference) (((reference) >> 3) & 15)
#define MAX_TREE_HEIGHT 10

/* A node is its parent, N pivots, then N + 1 slots. A pivot is the last address of its slot. */
#define ARANGE_PIVOTS 9

/* The modification time moved in 6.7 and in 6.11. */
struct inode___6_7 {
    struct timespec64 __i_mtime;
} __attribute__((preserve_access_index));

struct inode___6_11 {
    time64_t i_mtime_sec;
    u32 i_mtime_nsec;
} __attribute__((preserve_access_index));

/* The slot of a node that covers `address`. */
GLOBAL u64 mapping_tree_descend(u64 reference, u64 address, struct mapping_node *node)
{
    u64 pivot_count = NODE_TYPE(reference) == maple_arange_64 ? ARANGE_PIVOTS : RANGE_PIVOTS;
    u64 first_pivot = NODE_ADDRESS(reference) + 8;
    u64 slot, child;

    if (!node ||
        bpf_probe_read_kernel(node->pivots, sizeof(node->pivots), (const void *)first_pivot))
        return 0;
    for (slot = 0; slot < RANGE_PIVOTS && slot < pivot_count; slot++)
        if (node->pivots[slot] >= address || (slot && !node->pivots[slot]))
            break;
    bpf_probe_read_kernel(&child, 8, (const void *)(first_pivot + 8 * (pivot_count + slot)));
    return child;
}

static struct vm_area_struct *find_area(struct mm_struct *mm, u64 address,
                                        struct mapping_node *node)
{
    u64 reference = (u64)BPF_CORE_READ(mm, mm_mt.ma_root);

    for (int height = 0; height < MAX_TREE_HEIGHT && reference; height++) {
        u64 child = mapping_tree_descend(reference, address, node);

        if (NODE_TYPE(reference) == maple_leaf_64)
            return (struct vm_area_struct *)child;
        reference = child;
    }
    return NULL;
}

static u64 modification_time(struct inode *inode)
{
    struct inode___6_11 *split = (void *)inode;
    struct inode___6_7 *renamed = (void *)inode;

    if (bpf_core_field_exists(split->i_mtime_sec))
        return BPF_CORE_READ(split, i_mtime_sec) << 30 | BPF_CORE_READ(split, i_mtime_nsec);
    if (bpf_core_field_exists(renamed->__i_mtime))
        return BPF_CORE_READ(renamed, __i_mtime.tv_sec) << 30 |
               BPF_CORE_READ(renamed, __i_mtime.tv_nsec);
    return BPF_CORE_READ(inode, i_mtime.tv_sec) << 30 | BPF_CORE_READ(inode, i_mtime.tv_nsec);
}

/* The inode's address is unique while the tracer holds the file, whatever the path or overlay.
 * The rest tells apart a file that was overwritten in place. */
static u64 file_key(struct file *file)
{
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    u64 key = hash_mix((u64)inode, 0);

    key = hash_mix(key, BPF_CORE_READ(inode, i_ino));
    key = hash_mix(key, BPF_CORE_READ(inode, i_size));
    return hash_mix(key, modification_time(inode));
}

GLOBAL int mapping_find(u64 address, struct mapping_info *mapping, struct mapping_node *node)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    struct vm_area_struct *area = find_area(mm, address, node);

    if (!mapping || !area || BPF_CORE_READ(area, vm_mm) != mm)
        return 0;

    u64 start = BPF_CORE_READ(area, vm_start);
    u64 end = BPF_CORE_READ(area, vm_end);
    struct file *file = BPF_CORE_READ(area, vm_file);

    if (address < start || address >= end)
        return 0;
    mapping->start = start;
    mapping->end = end;
    mapping->executable = BPF_CORE_READ(area, vm_flags) & VM_EXEC;
    if (file) {
        mapping->file_offset = BPF_CORE_READ(area, vm_pgoff) * TARGET_PAGE_SIZE;
        mapping->file_key = file_key(file);
    } else {
        mapping->file_offset = 0;
        mapping->file_key = start == (u64)BPF_CORE_READ(mm, context.vdso) ? VDSO_FILE_KEY : 0;
    }
    return 1;
}
