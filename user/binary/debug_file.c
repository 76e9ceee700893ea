#include "binary/debug_file.h"

#include "base/buffer.h"
#include "base/reader.h"
#include "base/text.h"

#include <limits.h>
#include <lzma.h>
#include <stdio.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"
#define MAX_EMBEDDED_SIZE (256 << 20)
#define MAX_CHECKSUMMED_SIZE (2ULL << 30)

struct search {
    elf_opener_fn *open_elf;
    void *context;
    const char *build_id; /* what the file must have; if empty, `checksum` */
    u32 checksum;
};

static struct elf_file *try_path(const struct search *search, const char *prefix,
                                 const char *beside, const char *middle, const char *name)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof(path), "%s%.*s%s%s", prefix,
                          (int)(text_base_name(beside) - beside), beside, middle, name);
    struct elf_file *file = length < PATH_MAX ? search->open_elf(search->context, path) : NULL;

    if (!file)
        return NULL;
    /* One left over from another build would give wrong names. */
    if (*search->build_id ? strcmp(file->build_id, search->build_id) == 0
                          : file->size <= MAX_CHECKSUMMED_SIZE &&
                                crc32_z(0, file->image, file->size) == search->checksum)
        return file;
    elf_file_close(file);
    return NULL;
}

static struct elf_file *find_by_build_id(const struct search *search)
{
    char name[2 * MAX_BUILD_ID_SIZE + 16];

    if (strlen(search->build_id) <= 2)
        return NULL;
    snprintf(name, sizeof(name), "%.2s/%s.debug", search->build_id, search->build_id + 2);
    return try_path(search, DEBUG_ROOT "/.build-id/", "", "", name);
}

static struct elf_file *find_by_link(struct search *search, const struct elf_file *file,
                                     const char *path)
{
    struct elf_span link = elf_file_section(file, ".gnu_debuglink");
    struct reader reader = reader_over(link.data, link.size);
    const char *name = reader_text(&reader);
    struct elf_file *found = NULL;

    reader_take(&reader, -(strlen(name) + 1) % 4);
    search->checksum = reader_unsigned(&reader, 4);
    if (reader.failed)
        return NULL;
    if (strcmp(name, text_base_name(path)) != 0)
        found = try_path(search, "", path, "", name);
    if (!found)
        found = try_path(search, "", path, ".debug/", name);
    return found ? found : try_path(search, DEBUG_ROOT, path, "", name);
}

/* The path of the file that dwz has made for this one, or null. */
static const char *read_shared_link(const struct elf_file *file,
                                    char build_id[2 * MAX_BUILD_ID_SIZE + 1])
{
    struct elf_span link = elf_file_section(file, ".gnu_debugaltlink");
    struct reader reader = reader_over(link.data, link.size);
    const char *name = reader_text(&reader);

    if (!reader_left(&reader) || reader_left(&reader) > MAX_BUILD_ID_SIZE)
        return NULL;
    for (char *digits = build_id; reader_left(&reader); digits += 2)
        snprintf(digits, 3, "%02x", reader_byte(&reader));
    return name;
}

static struct elf_file *find_shared(struct search search, const struct elf_file *file,
                                    const char *path)
{
    char build_id[2 * MAX_BUILD_ID_SIZE + 1];
    const char *name = read_shared_link(file, build_id);

    if (!name)
        return NULL;
    search.build_id = build_id;

    struct elf_file *found = find_by_build_id(&search);
    const char *in_debug_root = strstr(name, "/.dwz/");

    if (!found)
        found = try_path(&search, "", *name == '/' ? "" : path, "", name);
    return found || !in_debug_root ? found : try_path(&search, DEBUG_ROOT, "", "", in_debug_root);
}

void debug_files_find(struct debug_files *found, const struct elf_file *file, const char *path,
                      elf_opener_fn *open_elf, void *context)
{
    struct search search = {.open_elf = open_elf, .context = context, .build_id = file->build_id};

    found->separate = find_by_build_id(&search);
    if (!found->separate)
        found->separate = find_by_link(&search, file, path);
    found->shared = find_shared(search, found->separate ? found->separate : file, path);
}

void debug_files_fetch(struct debug_files *found, const struct elf_file *file, const char *build_id,
                       debug_fetcher_fn *fetch, void *context)
{
    char shared_id[2 * MAX_BUILD_ID_SIZE + 1];

    if (!found->separate && !(file && elf_file_section(file, ".debug_info").data))
        found->separate = fetch(context, build_id);
    file = found->separate ?: file;
    if (!found->shared && file && read_shared_link(file, shared_id))
        found->shared = fetch(context, shared_id);
}

void debug_files_close(struct debug_files *files)
{
    elf_file_close(files->separate);
    elf_file_close(files->shared);
    *files = (struct debug_files){0};
}

struct elf_file *debug_file_embedded(const struct elf_file *file)
{
    struct elf_span packed = elf_file_section(file, ".gnu_debugdata");
    lzma_stream stream = LZMA_STREAM_INIT;
    SCOPED struct buffer image = {0};
    lzma_ret result = LZMA_OK;

    if (!packed.size || lzma_stream_decoder(&stream, MAX_EMBEDDED_SIZE, 0) != LZMA_OK)
        return NULL;
    stream.next_in = packed.data;
    stream.avail_in = packed.size;
    while (result == LZMA_OK && image.size < MAX_EMBEDDED_SIZE) {
        u8 chunk[1 << 16];

        stream.next_out = chunk;
        stream.avail_out = sizeof(chunk);
        result = lzma_code(&stream, LZMA_FINISH);
        buffer_add(&image, chunk, sizeof(chunk) - stream.avail_out);
    }
    lzma_end(&stream);
    return result == LZMA_STREAM_END ? elf_file_copy(image.data, image.size) : NULL;
}
