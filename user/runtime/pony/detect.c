/* Recognises a Pony program by the runtime that is linked into it. */
#include "runtime/pony/pony.h"

#include "base/text.h"

#include <ctype.h>
#include <stdio.h>

#define VERSION(minor, patch) ((minor)*100 + (patch))
#define OLDEST VERSION(51, 2)
#define NEWEST VERSION(69, 99)

/* Each version is written as its changes to the one before. */
struct pony_layout pony_layout_for(int version)
{
    struct pony_layout layout = {.scheduler_current = 80,
                                 .scheduler_mutes = 232,
                                 .scheduler_size = 448,
                                 .heap_used = 152,
                                 .actor_gc = 184,
                                 .type_dispatch = 72,
                                 .small_slots = 3,
                                 .small_next = 5,
                                 .large_size = 2,
                                 .large_next = 5};

    if (version >= VERSION(52, 3) && version < VERSION(55, 0))
        layout.type_dispatch = 80;
    if (version >= VERSION(55, 1))
        layout.small_slots = layout.large_size = 1, layout.small_next = 3, layout.large_next = 2;
    if (version >= VERSION(58, 7))
        layout.heap_used = 168, layout.actor_gc = 200;
    if (version >= VERSION(58, 10))
        layout.heap_used = 184, layout.actor_gc = 216, layout.type_dispatch = 80,
        layout.large_next = 3;
    if (version >= VERSION(65, 0))
        layout.scheduler_mutes = 160, layout.scheduler_size = 320, layout.type_dispatch = 32;
    if (version >= VERSION(66, 0))
        layout.scheduler_mutes = 168, layout.scheduler_size = 384;
    if (version >= VERSION(69, 0))
        layout.scheduler_current = 104, layout.scheduler_mutes = 192;
    return layout;
}

/* From "0.58.13 [release]", or "0.58.13-1a2b3c [release]". 0 if there is none. */
static int find_version(const struct elf_file *file, char *name, size_t size)
{
    static const char *const endings[] = {" [release]", " [relwithdebinfo]", " [minsizerel]",
                                          " [debug]"};
    struct elf_span text = elf_file_section(file, ".rodata");

    for (size_t i = 0; text.size && i < COUNT_OF(endings); i++) {
        const char *end = memmem(text.data, text.size, endings[i], strlen(endings[i])),
                   *start = end;
        char *rest;

        while (start && start > (const char *)text.data && end - start < 32 &&
               isgraph((u8)start[-1]))
            start--;
        if (!start || !isdigit((u8)*start))
            continue;

        long major = strtol(start, &rest, 10), minor = strtol(rest + 1, &rest, 10),
             patch = strtol(rest + 1, &rest, 10);

        snprintf(name, size, "Pony %ld.%ld.%ld", major, minor, patch);
        return major || minor < 0 || minor > 999 ? NEWEST + 1 : (int)VERSION(minor, MIN(patch, 99));
    }
    return 0;
}

struct types {
    ARRAY(struct pony_type) all;
};

static bool add_type(const struct elf_symbol *symbol, void *context)
{
    static const char ending[] = "_Dispatch", detector[] = "cycle detector";
    struct types *types = context;

    if (symbol->type == STT_FUNC && text_ends_with(symbol->name, ending))
        array_push(&types->all,
                   {symbol->address, symbol->name, (int)(strlen(symbol->name) - strlen(ending))});
    else if (strcmp(symbol->name, "cycle_dispatch") == 0)
        array_push(&types->all, {symbol->address, detector, sizeof(detector) - 1});
    return true;
}

static int by_dispatch(const void *a, const void *b)
{
    return ORDER(((const struct pony_type *)a)->dispatch, ((const struct pony_type *)b)->dispatch);
}

const struct pony_type *pony_type_at(const struct pony *pony, u64 dispatch)
{
    return bsearch(&(struct pony_type){.dispatch = dispatch}, pony->types, pony->type_count,
                   sizeof(*pony->types), by_dispatch);
}

static u64 address_of(const struct elf_file *file, const char *name)
{
    struct elf_symbol symbol;

    return elf_file_find_symbol(file, name, &symbol) ? symbol.address : 0;
}

/* A program's thread-local variables end at the thread pointer. */
static bool find_scheduler_variable(struct pony_layout *layout, const struct elf_file *file)
{
    struct elf_symbol variable;

    if (!elf_file_find_symbol(file, "this_scheduler", &variable))
        return false;
    array_for_each (segment, &file->segments)
        if (segment->p_type == PT_TLS && segment->p_align)
            layout->scheduler_variable =
                (s32)(variable.address -
                      ((segment->p_memsz + segment->p_align - 1) & -segment->p_align));
    return layout->scheduler_variable < 0;
}

static const char *identify(struct pony *pony, const struct elf_file *file, int version)
{
    struct pony_layout *layout = &pony->config.layout;
    struct elf_span code = elf_file_section(file, ".text");

    if (version < OLDEST || version > NEWEST)
        return "is not a version that this tracer knows (0.51.2 to 0.69 are)";
    if (address_of(file, "print_actor_stats"))
        return "is built with runtime statistics, and so has other structures";
    *layout = pony_layout_for(version);
    layout->code_start = code.address;
    layout->code_size = code.size;
    pony->schedulers = address_of(file, "scheduler");
    pony->scheduler_count = address_of(file, "scheduler_count");
    pony->pinned_scheduler = address_of(file, "pinned_actor_scheduler");
    if (!pony->type_count || !find_scheduler_variable(layout, file))
        return "is stripped of the symbols that name its actors";
    return pony_read_calls(&pony->config, file)
               ? NULL
               : "is a build whose scheduler this tracer cannot follow";
}

struct interpreter *pony_detect(const struct elf_file *file, const struct unwind_table *table)
{
    static const char option[] = "ponymaxthreads";
    SCOPED struct types types = {0};
    char name[MAX_VERSION_SIZE] = "This Pony";

    (void)table;
    /* Only a program can hold Pony's runtime, and a large library's strings take long to search. */
    if ((!elf_file_section(file, ".interp").size &&
         elf_file_section(file, ".dynsym").size > sizeof(Elf64_Sym)) ||
        !runtime_find_constant(file, option, strlen(option)))
        return NULL;

    int version = find_version(file, name, sizeof(name));

    if (!version)
        return NULL;
    elf_file_each_symbol(file, add_type, &types);
    array_sort(&types.all, by_dispatch);

    struct pony *pony = alloc_zeroed(sizeof(*pony) + types.all.count * sizeof(*pony->types));

    memcpy(pony->interpreter.version, name, sizeof(name));
    array_for_each (type, &types.all)
        pony->types[pony->type_count++] = *type;
    pony->interpreter.refusal = identify(pony, file, version);
    return &pony->interpreter;
}
