#include "binary/source_map.h"

#include "base/text.h"
#include "base/table.h"
#include "binary/split_dwarf.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <endian.h>
#include <gelf.h>

#define MAX_SCOPE_DEPTH 256

struct die_range {
    u64 start;
    u64 end;
    Dwarf_Off die;
};

struct range_index {
    ARRAY(struct die_range) ranges;
    Dwarf_Die unit; /* that has them, if they are functions */
};

/* libdw's own look-ups need .debug_aranges, which clang leaves out, and search a whole unit for
 * each address. So units are indexed here, and a unit's functions on first use. */
struct source_map {
    Dwarf *dwarf;
    Dwarf *shared;
    struct range_index units;
    struct table functions_by_unit;
    struct table paths;
};

static void index_add(struct range_index *index, Dwarf_Die *die)
{
    Dwarf_Addr base, start, end;

    /* The linker leaves the functions that it discarded at address 0. */
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        if (start && start < end)
            array_push(&index->ranges, {start, end, dwarf_dieoffset(die)});
}

static bool index_find(Dwarf *dwarf, const struct range_index *index, u64 address, Dwarf_Die *die)
{
    size_t rank = array_rank(&index->ranges, start, address);

    return rank && address < index->ranges.items[rank - 1].end &&
           dwarf_offdie(dwarf, index->ranges.items[rank - 1].die, die);
}

/* libdw inflates each compressed section whole, to the size that the file claims. */
bool source_map_inflates_too_far(const struct elf_file *file)
{
    size_t names = 0;
    u64 room = MAX_INFLATION * (u64)file->size;

    elf_getshdrstrndx(file->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        GElf_Chdr packed = {0};
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(file->elf, names, header.sh_name) : NULL;
        const Elf_Data *old_style =
            name && text_starts_with(name, ".zdebug") ? elf_rawdata(section, NULL) : NULL;

        if (old_style && old_style->d_buf && old_style->d_size >= 12) {
            memcpy(&packed.ch_size, (const char *)old_style->d_buf + 4, 8);
            packed.ch_size = be64toh(packed.ch_size);
        } else if (name && header.sh_flags & SHF_COMPRESSED) {
            gelf_getchdr(section, &packed);
        }
        if (packed.ch_size > room)
            return true;
        room -= packed.ch_size;
    }
    return false;
}

static Dwarf *open_dwarf(const struct elf_file *file)
{
    /* libdw decompresses every section that it knows, and these say nothing of lines. */
    static const char *const unused[] = {".debug_loc",     ".debug_loclists", ".debug_macro",
                                         ".debug_macinfo", ".debug_pubnames", ".debug_frame",
                                         ".debug_aranges"};
    static const char *const used[] = {".debug_info",     ".debug_abbrev",      ".debug_line",
                                       ".debug_str",      ".debug_str_offsets", ".debug_addr",
                                       ".debug_line_str", ".debug_ranges",      ".debug_rnglists"};

    for (size_t i = 0; i < COUNT_OF(unused); i++)
        elf_file_hide_section(file, unused[i]);
    if (source_map_inflates_too_far(file))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(used); i++)
        elf_file_inflate_for_libdw(file, used[i]);
    return dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
}

struct source_map *source_map_open(const struct elf_file *file, const struct elf_file *shared)
{
    /* Left to itself, libdw would open whatever path the link names. */
    if (!shared && elf_file_section(file, ".gnu_debugaltlink").data)
        return NULL;

    struct source_map *map = alloc_zeroed(sizeof(*map));
    Dwarf_Die unit;

    map->functions_by_unit = TABLE_OF(struct range_index);
    map->dwarf = open_dwarf(file);
    map->shared = shared ? open_dwarf(shared) : NULL;
    if (!map->dwarf || (shared && !map->shared)) {
        source_map_close(map);
        return NULL;
    }
    if (map->shared)
        dwarf_setalt(map->dwarf, map->shared);
    for (Dwarf_CU *cu = NULL; !dwarf_get_units(map->dwarf, cu, &cu, NULL, NULL, &unit, NULL);)
        if (unit.addr)
            index_add(&map->units, &unit);
    array_sort_by(&map->units.ranges, start);
    return map;
}

void source_map_close(struct source_map *map)
{
    if (!map)
        return;
    table_for_each (struct range_index, functions, &map->functions_by_unit)
        array_free(&functions->ranges);
    table_free(&map->functions_by_unit);
    table_free(&map->paths);
    array_free(&map->units.ranges);
    dwarf_end(map->dwarf);
    dwarf_end(map->shared);
    free(map);
}

static void index_functions(struct range_index *index, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;

    if (depth > MAX_SCOPE_DEPTH || dwarf_child(parent, &die))
        return;
    do {
        int tag = dwarf_tag(&die);

        if (tag == DW_TAG_subprogram)
            index_add(index, &die);
        if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type)
            index_functions(index, &die, depth + 1);
    } while (!dwarf_siblingof(&die, &die));
}

static bool find_function(struct source_map *map, Dwarf_Die *unit, u64 address, Dwarf_Die *function)
{
    Dwarf_Off offset = dwarf_dieoffset(unit);
    bool added;
    struct range_index *index = table_put(&map->functions_by_unit, &offset, sizeof(offset), &added);

    if (added) {
        index->unit = split_dwarf_unit(unit);
        index_functions(index, &index->unit, 0);
        array_sort_by(&index->ranges, start);
    }
    return index_find(dwarf_cu_getdwarf(index->unit.cu), index, address, function);
}

/* Moves `scope` to its child that covers the address. */
static bool enter_scope(Dwarf_Die *scope, u64 address)
{
    Dwarf_Die die;

    if (dwarf_child(scope, &die))
        return false;
    do {
        int tag = dwarf_tag(&die);

        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&die, address) > 0) {
            *scope = die;
            return true;
        }
    } while (!dwarf_siblingof(&die, &die));
    return false;
}

static const char *text_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static u64 number_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;

    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) ? 0 : value;
}

static const char *full_path(struct source_map *map, Dwarf_Die *unit, const char *file)
{
    const char *folder = text_attribute(unit, DW_AT_comp_dir);

    if (!file || *file == '/' || !folder || *folder != '/')
        return file;

    SCOPED char *path = alloc_printf("%s/%s", folder, file);
    u32 id = table_intern(&map->paths, path, strlen(path), NULL);

    return table_key(&map->paths, id, NULL);
}

static void name_function(struct source_place *place, Dwarf_Die *function)
{
    const char *mangled = text_attribute(function, DW_AT_linkage_name);

    /* In C a linkage name is an internal alias, such as glibc's __GI_ ones. */
    if (mangled && mangled[0] == '_' && (mangled[1] == 'Z' || mangled[1] == 'R'))
        place->function = mangled;
    else
        place->function = text_attribute(function, DW_AT_name);
    place->first_line = number_attribute(function, DW_AT_decl_line);
}

size_t source_map_find(struct source_map *map, u64 address,
                       struct source_place places[MAX_INLINE_DEPTH])
{
    Dwarf_Die unit, scope, calls[MAX_INLINE_DEPTH];
    Dwarf_Files *files = NULL;
    size_t count = 1;
    int number = 0;

    if (!index_find(map->dwarf, &map->units, address, &unit))
        return 0;

    Dwarf_Line *line = dwarf_getsrc_die(&unit, address);

    dwarf_lineno(line, &number);
    places[0] = (struct source_place){
        .file = full_path(map, &unit, dwarf_linesrc(line, NULL, NULL)), .line = number};
    if (!find_function(map, &unit, address, &scope))
        return line ? 1 : 0;

    calls[0] = scope;
    for (int depth = 0;
         depth < MAX_SCOPE_DEPTH && count < MAX_INLINE_DEPTH && enter_scope(&scope, address);
         depth++)
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
            calls[count++] = scope;

    dwarf_getsrcfiles(&unit, &files, NULL);
    for (size_t i = 0; i < count; i++) {
        Dwarf_Die *function = &calls[count - 1 - i];

        name_function(&places[i], function);
        if (i + 1 == count)
            break;

        u64 file = number_attribute(function, DW_AT_call_file);

        places[i + 1].file = full_path(map, &unit, dwarf_filesrc(files, file, NULL, NULL));
        places[i + 1].line = number_attribute(function, DW_AT_call_line);
    }
    return count;
}
