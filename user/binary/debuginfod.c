#include "binary/debuginfod.h"

#include "base/log.h"
#include "base/program.h"
#include "base/text.h"

#define CLIENT "debuginfod-find"

bool debuginfod_is_usable(void)
{
    SCOPED struct buffer version = {0};

    if (!*(getenv("DEBUGINFOD_URLS") ?: ""))
        log_error("--debuginfod needs a server in DEBUGINFOD_URLS; set that after sudo, as in "
                  "`sudo DEBUGINFOD_URLS=https://debuginfod.debian.net tracer ...`");
    else if (program_run((const char *[]){CLIENT, "--version", NULL}, &version))
        log_error("--debuginfod needs the program " CLIENT "; install the package debuginfod");
    else
        return true;
    return false;
}

struct elf_file *debuginfod_fetch(void *unused __attribute__((unused)), const char *build_id)
{
    SCOPED struct buffer path = {0};

    /* The id may come from a profile, and the client also takes paths and options. */
    if (!*build_id || build_id[strspn(build_id, "0123456789abcdef")] ||
        program_run((const char *[]){CLIENT, "debuginfo", build_id, NULL}, &path))
        return NULL;

    struct elf_file *file = elf_file_open_path(text_trim(buffer_text(&path)));

    if (file && !strcmp(file->build_id, build_id))
        return file;
    elf_file_close(file);
    return NULL;
}
