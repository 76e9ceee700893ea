#include "probe/points.h"

#include "base/suggest.h"
#include "base/text.h"
#include "binary/demangle.h"

void probed_file_open(struct probed_file *probed, const struct files *files,
                      const struct file *file)
{
    probed->file = file;
    symbols_read(&probed->symbols, file->elf, file->debug.separate);
    usdts_read(&probed->usdts, file->elf);
    probed->code = (struct code_view){file->elf, &file->unwind, &files->rules, &probed->symbols};
    probed->is_go = elf_file_section(file->elf, ".go.buildinfo").data;
}

void probed_file_close(struct probed_file *probed)
{
    symbols_free(&probed->symbols);
    array_free(&probed->usdts.points);
}

struct symbol_search {
    const struct probed_file *probed;
    const char *wanted;
    struct places *places;
    struct suggestions *near;
    const char *refusal;
};

void probed_file_each_symbol(const struct probed_file *probed,
                             bool (*visit)(const struct elf_symbol *symbol, void *context),
                             void *context)
{
    const struct elf_file *debug = probed->file->debug.separate ?: probed->symbols.embedded;

    elf_file_each_symbol(probed->file->elf, visit, context);
    if (debug)
        elf_file_each_symbol(debug, visit, context);
}

static bool is_function(const struct elf_symbol *symbol)
{
    return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
}

static bool has_name(const struct elf_symbol *symbol, const char *wanted)
{
    const char *last_part = strrchr(wanted, ':') ? strrchr(wanted, ':') + 1 : wanted;

    if (strcmp(symbol->name, wanted) == 0)
        return true;
    /* Demangling is slow, and a plain identifier shows in the mangled name too. A cold or split
     * part is entered from its function, not called. */
    if (!memmem(symbol->name, strlen(symbol->name), last_part,
                text_starts_with(last_part, "operator") ? 0 : text_word_length(last_part)) ||
        strstr(symbol->name, ".cold") || strstr(symbol->name, ".part."))
        return false;

    SCOPED char *name = demangle(symbol->name);

    return strcmp(name, wanted) == 0;
}

/* C code that is linked into a Go program has CFI, and Go's own has none. */
static bool is_go_code(const struct probed_file *probed, u32 offset)
{
    return probed->is_go && !unwind_table_function(probed->code.unwind, offset);
}

static const char *add_place(const struct probed_file *probed, u32 offset, struct place place,
                             struct places *places)
{
    const char *refusal;

    place.function_refusal = code_function_at(&probed->code, offset, &place.function);
    place.is_go = is_go_code(probed, offset);
    place.is_at_start |=
        !place.usdt_arguments && !place.function_refusal && place.function.offset == offset;
    if (place.is_at_start && !place.function_refusal && place.function.offset != offset) {
        place.function.size -= offset - place.function.offset; /* a second entry point */
        place.function.offset = offset;
    }
    if (place.usdt_arguments) /* the note is the compiler's word that a nop starts here */
        refusal = code_site_at(&probed->code, (struct code_range){offset, 1}, offset, &place.site);
    else if (place.function_refusal)
        refusal = place.function_refusal;
    else if (place.is_at_start)
        refusal = code_entry_site(&probed->code, place.function, place.is_go,
                                  argument_registers(FUNCTION_ARGUMENTS), &place.site);
    else
        refusal = code_site_at(&probed->code, place.function, offset, &place.site);
    if (refusal)
        return refusal;
    array_for_each (known, &places->all)
        if (known->site.offset == place.site.offset)
            return NULL;
    array_push(&places->all, place);
    return NULL;
}

static bool add_if_wanted(const struct elf_symbol *symbol, void *context)
{
    struct symbol_search *search = context;
    u64 offset;

    if (!is_function(symbol) || !has_name(symbol, search->wanted) ||
        !elf_file_offset_of(search->probed->file->elf, symbol->address, &offset))
        return true;
    if (symbol->type == STT_GNU_IFUNC)
        search->refusal = "it only chooses an implementation when the program starts, and a CPU "
                          "profile shows the name of that one";
    else
        search->refusal =
            add_place(search->probed, offset, (struct place){.is_at_start = true}, search->places);
    return !search->refusal;
}

/* dtrace writes "-" where the note has "__". */
static bool is_tracepoint(const struct usdt *usdt, const char *wanted)
{
    SCOPED struct buffer name = {0};
    SCOPED char *actual = alloc_printf("%s:%s", usdt->provider, usdt->name);

    for (; *wanted; wanted++)
        buffer_add(&name, *wanted == '-' ? "__" : wanted, *wanted == '-' ? 2 : 1);
    return strcasecmp(actual, buffer_text(&name)) == 0;
}

static const char *find_tracepoints(const struct probed_file *probed, const char *wanted,
                                    struct places *places)
{
    const struct elf_file *elf = probed->file->elf;
    const char *refusal = NULL;

    array_for_each (usdt, &probed->usdts.points) {
        u64 offset, semaphore = 0;

        if (refusal || !is_tracepoint(usdt, wanted) ||
            !elf_file_offset_of(elf, usdt->address, &offset))
            continue;
        if (usdt->semaphore && !elf_file_offset_of(elf, usdt->semaphore, &semaphore))
            return "its semaphore is not in the file, so the kernel cannot raise it";
        refusal = add_place(
            probed, offset,
            (struct place){.usdt_arguments = usdt->arguments, .semaphore_offset = semaphore},
            places);
    }
    return refusal;
}

const char *points_find(const struct probed_file *probed, const struct point *point,
                        struct places *places)
{
    struct symbol_search search = {.probed = probed, .wanted = point->name, .places = places};

    if (point->kind == POINT_USDT)
        return find_tracepoints(probed, point->name, places);
    if (point->kind == POINT_OFFSET)
        return add_place(probed, point->offset, (struct place){0}, places);
    probed_file_each_symbol(probed, add_if_wanted, &search);
    return search.refusal;
}

static bool consider(const struct elf_symbol *symbol, void *context)
{
    struct symbol_search *search = context;

    if (is_function(symbol)) {
        SCOPED char *name = demangle(symbol->name);

        suggest_consider(search->near, search->wanted, name);
    }
    return true;
}

void points_suggest(const struct probed_file *probed, const struct point *point,
                    struct suggestions *near)
{
    if (point->kind == POINT_SYMBOL)
        probed_file_each_symbol(probed, consider,
                                &(struct symbol_search){.wanted = point->name, .near = near});
    for (size_t i = 0; point->kind == POINT_USDT && i < probed->usdts.points.count; i++) {
        const struct usdt *usdt = &probed->usdts.points.items[i];
        SCOPED char *name = alloc_printf("%s:%s", usdt->provider, usdt->name);

        suggest_consider(near, point->name, name);
    }
}
