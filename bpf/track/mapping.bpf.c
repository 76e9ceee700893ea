/* A copy of /proc/PID/maps is stale after every exec, dlopen and dlclose, and a stale copy gives
 * wrong names. So each sample asks the kernel's tree of mappings itself. bpf_find_vma() would do
 * that once per interrupt only; this reads the tree without a lock, and checks what it finds. */
#include "track/mapping.h"
#include "track/maps.h"

#define VM_DONTEXPAND 0x40000

/* A reference to a node of the maple tree carries the node's type in its low bits. */
#define NODE_ADDRESS(reference) ((reference) & ~255ULL)
#define NODE_TYPE(reference) (((reference) >> 3) & 15)
#define MAX_TREE_HEIGHT 10

/* A node is its parent, N pivots, then N + 1 slots. A pivot is the last address of its slot. */
#define RANGE_PIVOTS 15
#define ARANGE_PIVOTS 9

/* The modification time moved in 6.7 and in 6.11. */
struct inode___6_7 {
    struct timespec64 __i_mtime;
} __attribute__((preserve_access_index));

struct inode___6_11 {
    time64_t i_mtime_sec;
    u32 i_mtime_nsec;
} __attribute__((preserve_access_index));

/* A helper call costs more than the bytes it copies, so the start of a struct is copied at once,
 * and a field comes from the copy if this kernel has it there. */
#define copy_start(scratch, object, size) bpf_probe_read_kernel((scratch)->words, size, object)
#define copied_word(scratch, size, object, field)                                                  \
    word_at(scratch, size, object, bpf_core_field_offset((object)->field))
#define AREA_COPY_SIZE 128
#define INODE_COPY_SIZE 128

static __always_inline u64 word_at(const struct mapping_scratch *scratch, u64 size,
                                   const void *object, u64 offset)
{
    u64 word;

    if (offset < size && offset % 8 == 0)
        return scratch->words[offset / 8];
    bpf_probe_read_kernel(&word, sizeof(word), (const u8 *)object + offset);
    return word;
}

/* The slot of a node that covers `address`. */
GLOBAL u64 mapping_tree_descend(u64 reference, u64 address, struct mapping_scratch *scratch)
{
    u64 pivot_count = NODE_TYPE(reference) == maple_arange_64 ? ARANGE_PIVOTS : RANGE_PIVOTS;
    u64 slot;

    if (!scratch ||
        copy_start(scratch, (const void *)NODE_ADDRESS(reference), sizeof(scratch->words)))
        return 0;

    const u64 *pivots = &scratch->words[1];

    for (slot = 0; slot < RANGE_PIVOTS && slot < pivot_count; slot++)
        if (pivots[slot] >= address || (slot && !pivots[slot]))
            break;
    if (slot < pivot_count && pivots[slot] >= address)
        scratch->slot_end = pivots[slot];
    return scratch->words[(1 + pivot_count + slot) % MAPPING_COPY_WORDS];
}

static __always_inline struct vm_area_struct *find_area(u64 reference, u64 address,
                                                        struct mapping_scratch *scratch)
{
    scratch->slot_end = -1;
    for (int height = 0; height < MAX_TREE_HEIGHT && reference; height++) {
        u64 child = mapping_tree_descend(reference, address, scratch);

        if (NODE_TYPE(reference) == maple_leaf_64)
            return (struct vm_area_struct *)child;
        reference = child;
    }
    return NULL;
}

#define inode_word(inode, field) copied_word(scratch, INODE_COPY_SIZE, inode, field)

static __always_inline u64 modification_time(struct inode *inode,
                                             const struct mapping_scratch *scratch)
{
    struct inode___6_11 *split = (void *)inode;
    struct inode___6_7 *renamed = (void *)inode;

    if (bpf_core_field_exists(split->i_mtime_sec))
        return inode_word(split, i_mtime_sec) << 30 | BPF_CORE_READ(split, i_mtime_nsec);
    if (bpf_core_field_exists(renamed->__i_mtime))
        return inode_word(renamed, __i_mtime.tv_sec) << 30 | inode_word(renamed, __i_mtime.tv_nsec);
    return inode_word(inode, i_mtime.tv_sec) << 30 | inode_word(inode, i_mtime.tv_nsec);
}

/* The inode's address is unique while the tracer holds the file, whatever the path or overlay.
 * The rest tells apart a file that was overwritten in place, or that came after one was let go. */
static __always_inline u64 file_key(struct file *file, struct mapping_scratch *scratch)
{
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    u64 key = hash_mix((u64)inode, 0);

    copy_start(scratch, inode, INODE_COPY_SIZE);
    key = hash_mix(key, inode_word(inode, i_ino));
    key = hash_mix(key, BPF_CORE_READ(inode, i_generation));
    key = hash_mix(key, inode_word(inode, i_size));
    return hash_mix(key, modification_time(inode, scratch));
}

#define area_word(field) copied_word(scratch, AREA_COPY_SIZE, area, field)

GLOBAL int mapping_find(u64 address, struct mapping_info *mapping, struct mapping_scratch *scratch)
{
    struct mm_struct *mm = bpf_get_current_task_btf()->mm;

    NOT_NULL(mapping && scratch);

    struct vm_area_struct *area =
        find_area((u64)BPF_CORE_READ(mm, mm_mt.ma_root), address, scratch);

    if (!area || copy_start(scratch, area, AREA_COPY_SIZE) || area_word(vm_mm) != (u64)mm)
        return 0;

    u64 start = area_word(vm_start), end = area_word(vm_end);
    struct file *file = (struct file *)area_word(vm_file);

    if (address < start || address >= end)
        return 0;
    mapping->start = start;
    mapping->end = end;
    mapping->file = (u64)file;
    u64 flags = area_word(vm_flags);

    mapping->flags = flags & (AREA_READ | AREA_WRITE | AREA_EXECUTE | AREA_SHARED | AREA_GROWS);
    mapping->flags |= file ? AREA_FILE : flags & VM_DONTEXPAND ? AREA_SPECIAL : 0;
    mapping->file_offset = file ? area_word(vm_pgoff) * settings.page_size : 0;
    if (file)
        mapping->file_key = file_key(file, scratch);
    else
        mapping->file_key = start == vdso_address(mm) ? VDSO_FILE_KEY : 0;
    return 1;
}
