#include "event/heap/census.h"

/* Sizes up to this are each a class. Above it, each doubling has so many. */
#define LARGEST_EXACT_SIZE 1024
#define STEP_BITS 5

/* A block this large may be aligned, or be placed at random, within what was set aside for it. */
#define LARGE_BLOCK (16 * 1024)

static u32 allocator_in(const struct elf_file *file)
{
    static const struct {
        const char *symbol;
        enum allocator_kind kind;
    } signs[] = {{"mallocx", ALLOCATOR_JEMALLOC},
                 {"je_mallocx", ALLOCATOR_JEMALLOC},
                 {"_rjem_mallocx", ALLOCATOR_JEMALLOC},
                 {"gnu_get_libc_version", ALLOCATOR_GLIBC},
                 {"_int_malloc", ALLOCATOR_GLIBC},
                 {"_rtld_global_ro", 0},
                 {"malloc", ALLOCATOR_OTHER}};

    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (elf_file_find_symbol(file, signs[i].symbol, NULL))
            return signs[i].kind;
    return 0;
}

u32 census_allocators_of(const struct process *process)
{
    u32 kinds = 0;
    bool replaces_glibc = false;

    array_for_each (module, &process->modules) {
        const struct elf_file *file = module->file ? module->file->elf : NULL;
        u32 kind = file ? allocator_in(file) : 0;

        replaces_glibc |= kind == ALLOCATOR_JEMALLOC && elf_file_find_symbol(file, "malloc", NULL);
        kinds |= kind;
    }
    return replaces_glibc ? kinds & ~ALLOCATOR_GLIBC : kinds;
}

static u32 class_of(u64 size)
{
    if (size <= LARGEST_EXACT_SIZE)
        return size;

    int exponent = 63 - __builtin_clzll(size);

    return LARGEST_EXACT_SIZE + (exponent << STEP_BITS) +
           (size >> (exponent - STEP_BITS)) % (1 << STEP_BITS);
}

/* Blocks mostly come in the order of their addresses. */
static void confirm_sought(struct census *census, u64 address, u64 size, u32 size_class)
{
    const u64 most_padding = 64;
    size_t next = census->next_sought;

    if ((next && census->sought.items[next - 1].address >= address) ||
        (next < census->sought.count && census->sought.items[next].address < address))
        next = array_rank(&census->sought, address, address - 1);
    for (; next < census->sought.count && census->sought.items[next].address < address + size;
         next++) {
        struct sought_block *block = &census->sought.items[next];

        if ((block->address == address || size >= LARGE_BLOCK) && block->size <= size &&
            size <= 2 * block->size + most_padding)
            block->size_class = size_class;
    }
    census->next_sought = next;
}

void census_add(struct census *census, u64 address, u64 size)
{
    u32 size_class = class_of(size);

    if (!census->last_count || size_class != census->last_class)
        census->last_count = table_put(&census->classes, &size_class, sizeof(size_class), NULL);
    census->last_class = size_class;
    census->last_count->blocks++;
    census->last_count->bytes += size;
    census->bytes += size;
    confirm_sought(census, address, size, size_class);
}

bool census_take(struct census *census, u32 allocators)
{
    census->classes = TABLE_OF(struct class_count);
    return allocators && !(allocators & ALLOCATOR_OTHER) &&
           (!(allocators & ALLOCATOR_GLIBC) || census_read_glibc(census)) &&
           (!(allocators & ALLOCATOR_JEMALLOC) || census_read_jemalloc(census));
}
