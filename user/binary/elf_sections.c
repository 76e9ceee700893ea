/* The sections of an ELF file, also compressed ones, and its symbols. */
#include "binary/elf_file.h"

#include <libdeflate.h>
#include <zstd.h>

#define COMPRESSED_BY_ZSTD 2

static Elf_Scn *find_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    size_t names;

    if (elf_getshdrstrndx(file->elf, &names))
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, header) || header->sh_type == SHT_NOBITS)
            continue;

        const char *found = elf_strptr(file->elf, names, header->sh_name);

        if (found && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

struct elf_span elf_file_section(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;

    if (!find_section(file, name, &header))
        return (struct elf_span){0};
    return elf_file_span_of(file, header.sh_offset, header.sh_size, header.sh_addr);
}

/* Inflating debug files is much of a short run's cost, and libdeflate is faster than zlib. */
static bool inflate_zlib(void *to, size_t size, const void *from, size_t from_size)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool is_whole =
        inflater && !libdeflate_zlib_decompress(inflater, from, from_size, to, size, NULL);

    libdeflate_free_decompressor(inflater);
    return is_whole;
}

/* libelf would edit the file's mapping, whose pages could then not be let go. */
struct elf_span elf_file_inflate_section(const struct elf_file *file, const char *name,
                                         u8 **inflated)
{
    struct elf_span section = elf_file_section(file, name);
    GElf_Shdr header;
    Elf64_Chdr packed = {0};

    if (!find_section(file, name, &header) || !(header.sh_flags & SHF_COMPRESSED))
        return section;
    if (section.size > sizeof(packed))
        memcpy(&packed, section.data, sizeof(packed));
    if (!packed.ch_size || packed.ch_size > MAX_INFLATION * (u64)file->size)
        return (struct elf_span){0};

    const u8 *from = section.data + sizeof(packed);
    size_t from_size = section.size - sizeof(packed);
    size_t size = packed.ch_size;

    *inflated = alloc_zeroed(size);

    bool is_whole = packed.ch_type == COMPRESSED_BY_ZSTD
                        ? ZSTD_decompress(*inflated, size, from, from_size) == size
                        : inflate_zlib(*inflated, size, from, from_size);

    return is_whole ? (struct elf_span){*inflated, size, 0} : (struct elf_span){0};
}

void elf_file_inflate_for_libdw(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    GElf_Chdr packed;
    Elf_Scn *section = find_section(file, name, &header);
    u8 *inflated = NULL;

    if (!section || !gelf_getchdr(section, &packed))
        return;

    struct elf_span plain = elf_file_inflate_section(file, name, &inflated);
    /* Which of the two libdw reads depends on its version. */
    Elf_Data *converted = elf_getdata(section, NULL);
    Elf_Data *raw = elf_rawdata(section, NULL);

    array_push(&((struct elf_file *)file)->inflated, inflated);
    if (!converted || !raw || !plain.data)
        return;
    converted->d_buf = raw->d_buf = inflated;
    converted->d_size = raw->d_size = plain.size;
    converted->d_type = raw->d_type = ELF_T_BYTE;
    header.sh_flags &= ~SHF_COMPRESSED;
    gelf_update_shdr(section, &header);
}

void elf_file_hide_section(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    Elf_Scn *section = find_section(file, name, &header);

    header.sh_type = SHT_NOBITS;
    if (section)
        gelf_update_shdr(section, &header);
}

void elf_file_each_symbol(const struct elf_file *file,
                          bool (*visit)(const struct elf_symbol *symbol, void *context),
                          void *context)
{
    GElf_Shdr header, names_header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_DYNSYM && header.sh_type != SHT_SYMTAB) ||
            !gelf_getshdr(elf_getscn(file->elf, header.sh_link), &names_header))
            continue;

        struct elf_span table = elf_file_span_of(file, header.sh_offset, header.sh_size, 0);
        struct elf_span names =
            elf_file_span_of(file, names_header.sh_offset, names_header.sh_size, 0);

        if (!names.size || names.data[names.size - 1])
            continue;
        for (size_t at = 0; at + sizeof(Elf64_Sym) <= table.size; at += sizeof(Elf64_Sym)) {
            Elf64_Sym entry;

            memcpy(&entry, table.data + at, sizeof(entry));
            if (entry.st_shndx == SHN_UNDEF || !entry.st_name || entry.st_name >= names.size)
                continue;

            struct elf_symbol symbol = {
                .name = (const char *)names.data + entry.st_name,
                .address = entry.st_value,
                .size = entry.st_size,
                .type = ELF64_ST_TYPE(entry.st_info),
                .binding = ELF64_ST_BIND(entry.st_info),
            };

            if (!visit(&symbol, context))
                return;
        }
    }
}

struct symbol_search {
    const char *name;
    struct elf_symbol found;
};

static bool match_symbol(const struct elf_symbol *symbol, void *context)
{
    struct symbol_search *search = context;

    if (strcmp(symbol->name, search->name) != 0)
        return true;
    search->found = *symbol;
    return false;
}

bool elf_file_find_symbol(const struct elf_file *file, const char *name, struct elf_symbol *symbol)
{
    struct symbol_search search = {.name = name};

    elf_file_each_symbol(file, match_symbol, &search);
    if (symbol)
        *symbol = search.found;
    return search.found.name;
}
