#include "probe/allocators.h"

#include "base/log.h"
#include "base/text.h"
#include "binary/result_sites.h"

/* libstdc++'s own new and delete call malloc, and are left alone where they are in another file. */
static const struct allocator_function malloc_functions[] = {
    {"malloc", .size = 1},
    {"free", .freed = 1},
    {"calloc", .size = 2, .count = 1},
    {"realloc", .size = 2, .freed = 1},
    {"posix_memalign", .size = 3, .slot = 1},
    {"aligned_alloc", .size = 2},
    {"memalign", .size = 2},
    {"valloc", .size = 1},
    {"pvalloc", .size = 1},
    {"cfree", .freed = 1},
    {"free_sized", .freed = 1},
    {"free_aligned_sized", .freed = 1},
    {"mallocx", .size = 1},
    {"rallocx", .size = 2, .freed = 1},
    {"dallocx", .freed = 1},
    {"sdallocx", .freed = 1},
    {"malloc_skip_new_handler", .size = 1},
    {"_Znwm", .size = 1, .is_stem = true},
    {"_Znam", .size = 1, .is_stem = true},
    {"_ZdlPv", .freed = 1, .is_stem = true},
    {"_ZdaPv", .freed = 1, .is_stem = true},
};

const struct allocator malloc_family = {malloc_functions, COUNT_OF(malloc_functions),
                                        (const char *const[]){"", "je_", "_rjem_", "tc_", NULL},
                                        .refusal = NULL};

/* After the size or the address, the standard forms take these only. Others are a program's own,
 * such as placement new, which allocates nothing. */
static bool is_standard_overload(const char *parameters, bool is_delete)
{
    static const char *const in_order[] = {"m", "St11align_val_t", "RKSt9nothrow_t"};

    for (size_t i = !is_delete; i < COUNT_OF(in_order); i++)
        parameters += text_starts_with(parameters, in_order[i]) ? strlen(in_order[i]) : 0;
    return !*parameters;
}

static const struct allocator_function *function_named(const struct allocator *allocator,
                                                       const char *symbol)
{
    for (const char *const *prefix = allocator->prefixes; *prefix; prefix++) {
        const char *name = text_starts_with(symbol, *prefix) ? symbol + strlen(*prefix) : "";

        for (size_t i = 0; i < allocator->function_count; i++) {
            const struct allocator_function *function = &allocator->functions[i];

            if (*name == *function->name && text_starts_with(name, function->name) &&
                (!name[strlen(function->name)] ||
                 (function->is_stem &&
                  is_standard_overload(name + strlen(function->name), function->freed))))
                return function;
        }
    }
    return NULL;
}

struct found_function {
    const struct allocator_function *function;
    u32 offset;
};

struct search {
    const struct allocator *allocator;
    const struct elf_file *file;
    ARRAY(struct found_function) found;
    u64 seen; /* a bit for each of the allocator's functions */
};

static bool add_if_known(const struct elf_symbol *symbol, void *context)
{
    struct search *search = context;
    const struct allocator_function *function =
        symbol->type == STT_FUNC ? function_named(search->allocator, symbol->name) : NULL;
    u64 offset;

    if (!function || !elf_file_offset_of(search->file, symbol->address, &offset))
        return true;
    search->seen |= 1ULL << (function - search->allocator->functions);
    array_for_each (known, &search->found)
        if (known->offset == offset)
            return true;
    array_push(&search->found, {function, offset});
    return true;
}

static struct search find_functions(const struct allocator *allocator,
                                    const struct probed_file *probed)
{
    struct search search = {.allocator = allocator, .file = probed->file->elf};

    if (!allocator->is_found_in_memory)
        probed_file_each_symbol(probed, add_if_known, &search);
    else if (probed->found_function)
        array_push(&search.found, {allocator->functions, probed->found_function});
    return search;
}

bool allocator_is_in(const struct allocator *allocator, const struct probed_file *probed)
{
    struct search search = find_functions(allocator, probed);
    const struct file *file = probed->file;

    array_free(&search.found);
    if (allocator->is_found_in_memory)
        return probed->found_function;
    /* Before libc is loaded, the dynamic linker has a malloc of its own, which never frees. */
    return (search.seen & 3) == 3 && !elf_file_find_symbol(file->elf, "_rtld_global_ro", NULL) &&
           !(allocator->refusal && allocator->refusal(file->elf, file->debug.separate));
}

static u8 add_operation(struct probe_action *action, struct probe_operation operation)
{
    action->operations[action->operation_count] = operation;
    return action->operation_count++;
}

static u8 add_argument(struct probe_action *action, u8 argument)
{
    return argument ? add_operation(action,
                                    (struct probe_operation){OP_REGISTER,
                                                             .a = ARGUMENT_REGISTER(argument - 1)})
                    : NO_RESULT;
}

const char *allocator_add_returns(const struct probed_file *probed, u32 function,
                                  bool writes_matter, struct probe_action leaving,
                                  struct sited_actions *actions)
{
    SCOPED struct result_sites sites = {0};
    const char *refusal = code_result_sites(
        &probed->code, function, writes_matter ? RESULT_AFTER_WRITES : RESULT_AFTER_CALLS, &sites);

    leaving.kind = ACTION_ALLOC_RETURN;
    leaving.anchor_register = REGISTER_SP;
    leaving.operation_count = 0;
    memset(leaving.results, NO_RESULT, sizeof(leaving.results));
    array_for_each (site, &sites.all) {
        struct sited_action sited = {.site = site->site, .action = leaving};

        sited.action.anchor_offset = site->call_offset;
        sited.action.flags = site->site.condition >= 0 ? ACTION_IS_CONDITIONAL : 0;
        sited.action.condition = site->site.condition;
        sited.action.results[RESULT_ADDRESS] = add_operation(
            &sited.action, (struct probe_operation){OP_REGISTER, .a = site->result_register});
        array_push(&actions->all, sited);
    }
    return refusal;
}

static const char *add_function(const struct probed_file *probed, struct found_function found,
                                struct probe_action action, struct sited_actions *actions)
{
    const struct allocator_function *function = found.function;
    int argument_count = MAX(MAX(function->size, function->count), function->freed);
    struct sited_action sited = {.action = action};
    u8 *results = sited.action.results;
    struct code_range range;
    const char *refusal = code_function_at(&probed->code, found.offset, &range)
                              ?: code_entry_site(&probed->code, range, false,
                                                 argument_registers(argument_count), &sited.site);

    if (refusal)
        return refusal;
    if (sited.site.offset != found.offset)
        action_anchor_at_call(&probed->code, &sited);
    sited.action.kind = function->size ? ACTION_ALLOC_ENTER : ACTION_FREE;
    results[function->size ? RESULT_OLD_ADDRESS : RESULT_ADDRESS] =
        add_argument(&sited.action, function->freed);
    results[RESULT_SLOT] = add_argument(&sited.action, function->slot);
    results[RESULT_SIZE] = add_argument(&sited.action, function->size);
    if (function->count) {
        u8 count = add_argument(&sited.action, function->count);

        results[RESULT_SIZE] =
            add_operation(&sited.action, (struct probe_operation){OP_MULTIPLY, .a = count,
                                                                  .b = results[RESULT_SIZE]});
    }
    array_push(&actions->all, sited);
    return function->size
               ? allocator_add_returns(probed, found.offset, function->slot, action, actions)
               : NULL;
}

bool allocator_actions(const struct probe_spec *spec, size_t index,
                       const struct probed_file *probed, struct sited_actions *actions)
{
    struct search search = find_functions(spec->sections.items[index].allocator, probed);
    struct probe_action action = {.section = index,
                                  .flags = ACTION_AT_START |
                                           (spec->ignores_frees ? ACTION_IS_UNFREED : 0),
                                  .anchor_register = REGISTER_SP,
                                  .anchor_offset = CALL_PUSHES};
    const char *refusal = NULL;

    memset(action.results, NO_RESULT, sizeof(action.results));
    for (size_t i = 0; i < search.found.count && !refusal; i++) {
        struct found_function found = search.found.items[i];
        size_t first = actions->all.count;

        if ((found.function->size || !spec->ignores_frees) &&
            (refusal = add_function(probed, found, action, actions)))
            log_error("cannot probe %s in %s: %s; use -e rss, which needs no probe",
                      found.function->name, probed->file->path, refusal);
        while (first < actions->all.count)
            actions->all.items[first++].is_hot =
                found.function->is_stem || found.function < search.allocator->functions + 2;
    }
    array_free(&search.found);
    return !refusal;
}
