/* The unwind tables against libdw's reading of the same files, and damaged files. */
#include "unit.h"

#include "binary/demangle.h"
#include "binary/symbols.h"
#include "binary/unwind_table.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static struct elf_file *open_path(const char *path)
{
    int fd = open(path, O_RDONLY);
    struct elf_file *file = elf_file_open(fd);

    assert_non_null(file);
    close(fd);
    return file;
}

/* libdw writes "saved at CFA + N" as DW_OP_call_frame_cfa, DW_OP_plus_uconst N. */
static bool saved_at(Dwarf_Frame *frame, int reg, s64 *offset)
{
    Dwarf_Op storage[3], *operations;
    size_t count;

    if (dwarf_frame_register(frame, reg, storage, &operations, &count) || count < 1 || count > 2 ||
        operations[0].atom != DW_OP_call_frame_cfa ||
        (count == 2 && operations[1].atom != DW_OP_plus_uconst))
        return false;
    *offset = count == 2 ? (s64)operations[1].number : 0;
    return true;
}

/* Returns whether the row is a plain one, which can be compared. */
static bool compare_rule(Dwarf_Frame *frame, const struct unwind_rule *rule)
{
    Dwarf_Op *cfa;
    size_t count;
    s64 offset;

    if (dwarf_frame_cfa(frame, &cfa, &count) || count != 1 || cfa->atom != DW_OP_bregx ||
        !saved_at(frame, 16, &offset))
        return false;
    assert_int_equal(rule->kind, RULE_REGISTER);
    assert_int_equal(rule->cfa_register, cfa->number);
    assert_int_equal(rule->cfa_offset, (s64)cfa->number2);
    assert_int_equal(rule->return_offset, offset);
    if (saved_at(frame, REGISTER_FP, &offset))
        assert_true((rule->flags & RULE_FP_SAVED) && rule->fp_offset == offset);
    else
        assert_true(!(rule->flags & RULE_FP_SAVED) || (rule->flags & RULE_FP_AT_FP));
    if (saved_at(frame, REGISTER_BASE, &offset))
        assert_true((rule->flags & RULE_BASE_SAVED) && rule->base_offset == offset);
    return true;
}

static void compare_with_libdw(const char *path)
{
    struct elf_file *file = open_path(path);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(file->elf);
    struct unwind_rules rules = {0};
    struct unwind_table table;
    size_t compared = 0, rows = 0;

    unwind_table_build(&table, file, NULL, &rules);
    array_for_each (function, &table.functions) {
        for (u64 offset = function->offset; offset < function->offset + function->size; rows++) {
            Dwarf_Addr start, end;
            Dwarf_Frame *frame;
            u64 address;

            assert_true(elf_file_address_of(file, offset, &address));
            assert_int_equal(dwarf_cfi_addrframe(cfi, address, &frame), 0);
            dwarf_frame_info(frame, &start, &end, NULL);
            compare_rule(frame, unwind_table_rule(&table, &rules, offset));
            offset += end - address;
            compared += compare_rule(frame, unwind_table_rule(&table, &rules, offset - 1));
            free(frame);
        }
    }
    assert_true(rows > 10000 && compared > rows * 99 / 100);
    dwarf_cfi_end(cfi);
    unwind_table_free(&table);
    table_free(&rules.table);
    elf_file_close(file);
}

TEST(tables_equal_libdws)
{
    Dl_info libc;

    assert_true(dladdr((void *)dladdr, &libc));
    compare_with_libdw(libc.dli_fname);
    compare_with_libdw("/usr/bin/python3");
}

TEST(a_damaged_file_gives_a_sorted_table)
{
    struct elf_file *original = open_path("/bin/true");
    u64 seed = 1;
    int opened = 0;

    for (int round = 0; round < 2000; round++) {
        u8 *image = alloc_copy(original->image, original->size);
        struct unwind_rules rules = {0};
        struct unwind_table table;
        struct symbols symbols;

        for (int i = 0; i < 200; i++)
            image[next_random(&seed) % original->size] = next_random(&seed);

        struct elf_file *file = elf_file_copy(image, original->size - (round % 4 ? 0 : round));

        free(image);
        if (!file)
            continue;
        opened++;
        unwind_table_build(&table, file, NULL, &rules);
        for (size_t i = 1; i < table.rows.count; i++)
            assert_true(table.rows.items[i - 1].offset < table.rows.items[i].offset);
        symbols_read(&symbols, file, NULL);
        symbols_free(&symbols);
        unwind_table_free(&table);
        table_free(&rules.table);
        elf_file_close(file);
    }
    assert_true(opened > 1000);
    elf_file_close(original);
}

TEST(names_are_as_the_programmer_wrote_them)
{
    const char *cases[][2] = {
        {"_ZN2ns1fIiEEvT_.cold", "ns::f<int>"},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"},
        {"parse.constprop.0.isra.0", "parse"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"_Znwm@plt", "operator new@plt"},
        {"main.partition", "main.partition"},
        {"_Zbroken", "_Zbroken"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *name = demangle(cases[i][0]);

        assert_string_equal(name, cases[i][1]);
        free(name);
    }
}

RUN_TESTS(cmocka_unit_test(tables_equal_libdws),
          cmocka_unit_test(a_damaged_file_gives_a_sorted_table),
          cmocka_unit_test(names_are_as_the_programmer_wrote_them))
