#include "binary/symbols.h"

#include "binary/debug_file.h"
#include "binary/plt.h"

/* How many smaller symbols may lie inside a function, between its start and an address. */
#define MAX_NESTED_SYMBOLS 8

static bool add_function(const struct elf_symbol *symbol, void *context)
{
    struct symbols *symbols = context;

    /* An entry point written in assembly often has no type. */
    if (symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC ||
        (symbol->type == STT_NOTYPE && strcmp(symbol->name, "_start") == 0))
        array_push(&symbols->functions, *symbol);
    return true;
}

static void add_stub(void *context, u64 address, u64 size, const char *target)
{
    struct symbols *symbols = context;
    char *name = alloc_printf("%s@plt", target);

    array_push(&symbols->stub_names, name);
    array_push(&symbols->functions, {.name = name, .address = address, .size = size});
}

/* Of a function's aliases, the one that a programmer would have called comes first. */
static int by_preference(const struct elf_symbol *a, const struct elf_symbol *b)
{
    const int orders[] = {
        ORDER(!a->size, !b->size),
        ORDER(a->binding == STB_LOCAL, b->binding == STB_LOCAL),
        ORDER(strspn(a->name, "_"), strspn(b->name, "_")),
        ORDER(strstr(a->name, "@") && !strstr(a->name, "@@"),
              strstr(b->name, "@") && !strstr(b->name, "@@")),
        ORDER(strcspn(a->name, "@"), strcspn(b->name, "@")),
    };

    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return strcmp(a->name, b->name);
}

void symbols_read(struct symbols *symbols, const struct elf_file *file,
                  const struct elf_file *debug)
{
    size_t kept = 0;

    *symbols = (struct symbols){.embedded = debug ? NULL : debug_file_embedded(file)};
    elf_file_each_symbol(file, add_function, symbols);
    if (debug || symbols->embedded)
        elf_file_each_symbol(debug ? debug : symbols->embedded, add_function, symbols);
    plt_each_stub(file, add_stub, symbols);
    array_sort_by(&symbols->functions, address);
    array_for_each (symbol, &symbols->functions) {
        struct elf_symbol *all = symbols->functions.items;

        if (!kept || all[kept - 1].address != symbol->address)
            all[kept++] = *symbol;
        else if (by_preference(symbol, &all[kept - 1]) < 0)
            all[kept - 1] = *symbol;
    }
    symbols->functions.count = kept;
}

void symbols_free(struct symbols *symbols)
{
    array_for_each (name, &symbols->stub_names)
        free(*name);
    array_free(&symbols->stub_names);
    array_free(&symbols->functions);
    elf_file_close(symbols->embedded);
    symbols->embedded = NULL;
}

const struct elf_symbol *symbols_find(const struct symbols *symbols, u64 address, u64 floor)
{
    size_t rank = array_rank(&symbols->functions, address, address);

    for (size_t back = 1; back <= MIN(rank, MAX_NESTED_SYMBOLS); back++) {
        const struct elf_symbol *symbol = &symbols->functions.items[rank - back];

        if (symbol->size ? address - symbol->address < symbol->size
                         : back == 1 && symbol->address >= floor)
            return symbol;
    }
    return NULL;
}
