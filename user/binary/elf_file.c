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

#define MAX_BEFORE_CODE (256 << 20) /* in a library inside an archive */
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

struct elf_span elf_file_span_of(const struct elf_file *file, u64 offset, u64 size, u64 address)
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
            read_build_id(file, elf_file_span_of(file, segment.p_offset, segment.p_filesz, 0));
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
            return elf_file_span_of(file, segment->p_offset + skipped, segment->p_filesz - skipped,
                                    address);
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
