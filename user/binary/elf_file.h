/* One ELF file, mapped. Nothing in it is trusted. It stays readable if it is deleted; if it is
 * cut short, what went reads as zeros. */
#pragma once

#include "base/array.h"
#include "base/reader.h"

#include <gelf.h>

#define MAX_BUILD_ID_SIZE 64

/* Compressed sections may grow to this many times the size of their file. */
#define MAX_INFLATION 32

struct elf_file {
    Elf *elf;
    u8 *image;
    size_t size;
    ARRAY(GElf_Phdr) segments;
    char build_id[2 * MAX_BUILD_ID_SIZE + 1]; /* in hex; empty if it has none */
    u64 section_headers;                      /* their offset */
    u64 section_headers_size;
    u64 fingerprint;
    u64 place_in_archive; /* `image` starts there */
    ARRAY(u8 *) inflated;
};

/* Bytes of the file, and the address that they are linked at. Empty if `data` is null. */
struct elf_span {
    const u8 *data;
    size_t size;
    u64 address;
};

struct elf_symbol {
    const char *name;
    u64 address;
    u64 size;
    u8 type;
    u8 binding;
};

/* These return null for anything but a 64-bit ELF file of this architecture. The descriptor stays
 * the caller's. */
struct elf_file *elf_file_open(int fd);
struct elf_file *elf_file_copy(const void *image, size_t size);
struct elf_file *elf_file_open_path(const char *path);

/* As elf_file_open(). In an archive, it opens the member whose code is mapped from this offset. */
struct elf_file *elf_file_open_around(int fd, u64 code_offset);
void elf_file_close(struct elf_file *file);

/* False once the file has been overwritten in place. */
bool elf_file_is_intact(const struct elf_file *file);

/* Lets go of the pages read so far. Call it before any section is decompressed. */
void elf_file_release_pages(const struct elf_file *file);

/* Lets a debug file, which has no code, stand for its program in the next two. */
void elf_file_restore_offsets(struct elf_file *file);

bool elf_file_address_of(const struct elf_file *file, u64 offset, u64 *address);
bool elf_file_offset_of(const struct elf_file *file, u64 address, u64 *offset);

/* Whether an earlier writable segment maps the same page of the file. */
bool elf_file_shares_writable_page(const struct elf_file *file, u64 offset, u64 page_size);

/* What to add to a linked address, given one executable mapping of the file. */
u64 elf_file_bias(const struct elf_file *file, u64 start, u64 end, u64 offset);

/* As much of those bytes as the file has. */
struct elf_span elf_file_span_of(const struct elf_file *file, u64 offset, u64 size, u64 address);

struct elf_span elf_file_section(const struct elf_file *file, const char *name);

/* As that, also for one that is compressed. The caller then frees `inflated`. */
struct elf_span elf_file_inflate_section(const struct elf_file *file, const char *name,
                                         u8 **inflated);

/* Inflates a section ahead of libdw, which is slower at it, and in Debian 12 does not know zstd. */
void elf_file_inflate_for_libdw(const struct elf_file *file, const char *name);

/* Makes a section look empty to libelf's other users. The file itself is not changed. */
void elf_file_hide_section(const struct elf_file *file, const char *name);

/* From `address` to the end of its segment. */
struct elf_span elf_file_span_at(const struct elf_file *file, u64 address);
bool elf_file_read(const struct elf_file *file, u64 address, void *to, size_t size);

struct elf_note {
    const char *owner;
    u32 type;
    struct reader content;
};

/* False at the end of the notes. */
bool elf_next_note(struct reader *notes, struct elf_note *note);

/* Visits the symbols that .dynsym and .symtab define, until `visit` returns false. */
void elf_file_each_symbol(const struct elf_file *file,
                          bool (*visit)(const struct elf_symbol *symbol, void *context),
                          void *context);

/* `symbol` may be null. */
bool elf_file_find_symbol(const struct elf_file *file, const char *name, struct elf_symbol *symbol);
