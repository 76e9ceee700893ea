#include "binary/elf_file.h"

#include "base/page.h"
#include "arch.h"
#include "base/table.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <fcntl.h>
#include <unistd.h>
#include <libdeflate.h>
#include <zstd.h>

#define MAX_BEFORE_CODE (256 << 20) /* in a library inside an archive */
#define COMPRESSED_BY_ZSTD 2
#define MAX_FILE_SIZE (8LL << 30)
#define MAX_SPARSE_SIZE (256 << 20)

/* Reading past the end of a mapped file raises SIGBUS, and the target may truncate its own. */
static void replace_lost_page(int signal_number, siginfo_t *info, void *context)
{
    void *page = (void *)((uintptr_t)info->si_addr & -(uintptr_t)page_size());

    (void)context;
    if (info->si_code != BUS_ADRERR ||
        mmap(page, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) == MAP_FAILED)
        signal(signal_number, SIG_DFL);
}

static void prepare_once(void)
{
    static bool prepared;
    struct sigaction action = {.sa_sigaction = replace_lost_page, .sa_flags = SA_SIGINFO};

    if (prepared)
        return;
    prepared = true;
    elf_version(EV_CURRENT);
    sigaction(SIGBUS, &action, NULL);
}

static struct elf_span span_of(const struct elf_file *file, u64 offset, u64 size, u64 address)
{
    if (offset > file->size)
        return (struct elf_span){0};
    return (struct elf_span){file->image + offset, MIN(size, file->size - offset), address};
}

bool elf_next_note(struct reader *notes, struct elf_note *note)
{
    u64 owner_size = reader_unsigned(notes, 4), size = reader_unsigned(notes, 4);

    note->type = reader_unsigned(notes, 4);

    struct reader owner = reader_split(notes, (owner_size + 3) & ~3ULL);

    note->owner = reader_text(&owner);
    note->content = reader_split(notes, size);
    reader_take(notes, MIN(-size % 4, reader_left(notes)));
    return !notes->failed;
}

static void read_build_id(struct elf_file *file, struct elf_span span)
{
    struct reader notes = reader_over(span.data, span.size);

    for (struct elf_note note; elf_next_note(&notes, &note);) {
        if (note.type != NT_GNU_BUILD_ID || strcmp(note.owner, "GNU") != 0 ||
            reader_left(&note.content) > MAX_BUILD_ID_SIZE)
            continue;
        for (char *digits = file->build_id; reader_left(&note.content); digits += 2)
            snprintf(digits, 3, "%02x", reader_byte(&note.content));
    }
}

/* The first page holds the build id and the sizes of the segments. Go's linker puts the section
 * headers there too, and libelf edits those. */
static u64 fingerprint(const struct elf_file *file)
{
    size_t size = MIN(file->size, SMALLEST_PAGE_SIZE);
    size_t before = MIN(file->section_headers, size);
    size_t after = MIN(before + file->section_headers_size, size);

    return hash_mix(hash_bytes(file->image, before), hash_bytes(file->image + after, size - after));
}

static struct elf_file *adopt_mapping(void *image, size_t size)
{
    struct elf_file *file = alloc_zeroed(sizeof(*file));
    GElf_Ehdr header;
    GElf_Phdr segment;

    prepare_once();
    file->image = image;
    file->size = size;
    file->elf = elf_memory(image, size);
    if (!gelf_getehdr(file->elf, &header) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_machine != TARGET_ELF_MACHINE) {
        elf_file_close(file);
        return NULL;
    }
    read_build_id(file, elf_file_section(file, ".note.gnu.build-id"));
    for (int i = 0; i < header.e_phnum && gelf_getphdr(file->elf, i, &segment); i++) {
        array_push(&file->segments, segment);
        if (segment.p_type == PT_NOTE && !file->build_id[0])
            read_build_id(file, span_of(file, segment.p_offset, segment.p_filesz, 0));
    }
    file->section_headers = header.e_shoff;
    file->section_headers_size = header.e_shnum * sizeof(Elf64_Shdr);
    file->fingerprint = fingerprint(file);
    return file;
}

/* Private and writable, because libelf edits a section's header when it decompresses it. */
static void *map(int fd, u64 offset, size_t size)
{
    int flags = MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);
    void *image = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, (off_t)offset);

    return image == MAP_FAILED ? NULL : image;
}

/* Holes cost their maker nothing, and the tracer the time to read them. */
static bool is_too_large(const struct stat *status)
{
    return status->st_size > MAX_FILE_SIZE ||
           (status->st_size > MAX_SPARSE_SIZE && status->st_blocks * 512 < status->st_size / 16);
}

static bool starts_elf(int fd, u64 offset)
{
    char magic[SELFMAG];

    return pread(fd, magic, SELFMAG, (off_t)offset) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
}

struct elf_file *elf_file_open_around(int fd, u64 code_offset)
{
    u64 start = 0, address;
    struct stat status;

    if (fstat(fd, &status) || !S_ISREG(status.st_mode) || is_too_large(&status))
        return NULL;
    if (!starts_elf(fd, 0))
        for (start = code_offset; start && !starts_elf(fd, start); start -= SMALLEST_PAGE_SIZE)
            if (code_offset - start > MAX_BEFORE_CODE)
                return NULL;

    void *image = map(fd, start, status.st_size - start);
    struct elf_file *file = image ? adopt_mapping(image, status.st_size - start) : NULL;

    if (file)
        file->place_in_archive = start;
    if (!file || !start ||
        elf_file_address_of(file, code_offset - start + SMALLEST_PAGE_SIZE - 1, &address) ||
        elf_file_address_of(file, code_offset - start, &address))
        return file;
    elf_file_close(file);
    return NULL;
}

struct elf_file *elf_file_open(int fd)
{
    return elf_file_open_around(fd, 0);
}

struct elf_file *elf_file_open_path(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct elf_file *file = fd < 0 ? NULL : elf_file_open(fd);

    if (fd >= 0)
        close(fd);
    return file;
}

void elf_file_restore_offsets(struct elf_file *file)
{
    u64 end = 0;

    if (elf_file_section(file, ".text").data)
        return;
    array_for_each (segment, &file->segments) {
        if ((segment->p_flags & PF_X) && segment->p_filesz && segment->p_filesz == segment->p_memsz)
            return; /* eu-strip has kept them */
    }
    /* Linkers put each as early as its alignment allows. */
    array_for_each (segment, &file->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        segment->p_offset = end + (segment->p_vaddr - end) % MAX(segment->p_align, 1);
        segment->p_filesz = segment->p_memsz;
        end = segment->p_offset + segment->p_filesz;
    }
}

struct elf_file *elf_file_copy(const void *image, size_t size)
{
    void *copy = map(-1, 0, size);

    return copy ? adopt_mapping(memcpy(copy, image, size), size) : NULL;
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    munmap(file->image, file->size);
    array_for_each (data, &file->inflated)
        free(*data);
    array_free(&file->inflated);
    array_free(&file->segments);
    free(file);
}

bool elf_file_is_intact(const struct elf_file *file)
{
    return fingerprint(file) == file->fingerprint;
}

void elf_file_release_pages(const struct elf_file *file)
{
    madvise(file->image, file->size, MADV_DONTNEED);
}

bool elf_file_address_of(const struct elf_file *file, u64 offset, u64 *address)
{
    array_for_each (segment, &file->segments) {
        if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz) {
            *address = offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    return false;
}

bool elf_file_shares_writable_page(const struct elf_file *file, u64 offset, u64 page_size)
{
    array_for_each (segment, &file->segments) {
        u64 end = segment->p_offset + segment->p_filesz;

        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) && end <= offset &&
            end > (offset & -page_size))
            return true;
    }
    return false;
}

struct elf_span elf_file_span_at(const struct elf_file *file, u64 address)
{
    array_for_each (segment, &file->segments) {
        u64 skipped = address - segment->p_vaddr;

        if (segment->p_type == PT_LOAD && skipped < segment->p_filesz)
            return span_of(file, segment->p_offset + skipped, segment->p_filesz - skipped, address);
    }
    return (struct elf_span){0};
}

bool elf_file_offset_of(const struct elf_file *file, u64 address, u64 *offset)
{
    struct elf_span span = elf_file_span_at(file, address);

    if (span.data)
        *offset = span.data - file->image;
    return span.data;
}

bool elf_file_read(const struct elf_file *file, u64 address, void *to, size_t size)
{
    struct elf_span span = elf_file_span_at(file, address);

    if (!span.data || span.size < size)
        return false;
    memcpy(to, span.data, size);
    return true;
}

u64 elf_file_bias(const struct elf_file *file, u64 start, u64 end, u64 offset)
{
    array_for_each (segment, &file->segments)
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            segment->p_offset < offset + (end - start) &&
            offset < segment->p_offset + segment->p_filesz)
            return start - offset + segment->p_offset - segment->p_vaddr;
    return start - offset;
}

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
    return span_of(file, header.sh_offset, header.sh_size, header.sh_addr);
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
    Elf_Data *data = elf_getdata(section, NULL);

    array_push(&((struct elf_file *)file)->inflated, inflated);
    if (!data || !plain.data)
        return;
    data->d_buf = inflated;
    data->d_size = plain.size;
    data->d_type = ELF_T_BYTE;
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

        struct elf_span table = span_of(file, header.sh_offset, header.sh_size, 0);
        struct elf_span names = span_of(file, names_header.sh_offset, names_header.sh_size, 0);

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
