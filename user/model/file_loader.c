#include "model/file_loader.h"

static struct interpreter *detect(const struct file_load *load, enum runtime_id id)
{
    struct interpreter *found = runtimes[id]->detect(load->elf, &load->unwind);

    if (!found || !(REFUSED_RUNTIMES >> id & 1))
        return found;
    /* One with no version is only looked for inside another. */
    if (!found->version[0]) {
        free(found);
        return NULL;
    }
    found->refusal = "is not read on " ARCH_NAME;
    return found;
}

/* The vDSO is a copy, whose pages would be lost. */
static void release_pages(const struct file_load *load)
{
    if (load->key != VDSO_FILE_KEY)
        elf_file_release_pages(load->elf);
}

static void run_load(struct file_load *load)
{
    unwind_table_build(&load->unwind, load->elf, load->debug, &load->rules);
    release_pages(load);
    for (int id = 0; id < RUNTIME_COUNT; id++)
        if (runtimes[id]->detect)
            load->interpreters[id] = detect(load, id);
    release_pages(load);
    load->is_done = true;
}

static void *run_batch(void *context)
{
    struct file_loader *loader = context;

    array_for_each (load, &loader->batch)
        run_load(load);
    return NULL;
}

struct file_load *file_loader_next(struct file_loader *loader, bool waits)
{
    if (loader->has_thread && (waits || loader->next == loader->batch.count)) {
        pthread_join(loader->thread, NULL);
        loader->has_thread = false;
    }
    if (loader->next == loader->batch.count) {
        array_free(&loader->batch);
        loader->next = 0;
        if (!loader->queued.count)
            return NULL;
        memcpy(&loader->batch, &loader->queued, sizeof(loader->batch));
        memset(&loader->queued, 0, sizeof(loader->queued));
        /* A thread for each batch has the priority that the tracer has at that time. */
        loader->has_thread = !waits && !pthread_create(&loader->thread, NULL, run_batch, loader);
    }

    struct file_load *load = &loader->batch.items[loader->next];

    if (!loader->has_thread && !load->is_done)
        run_load(load);
    return load->is_done ? &loader->batch.items[loader->next++] : NULL;
}
