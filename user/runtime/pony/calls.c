/* Reads from the runtime's machine code what each call of ponyint_actor_run is for. */
#include "runtime/pony/pony.h"

#include "binary/listing.h"
#include "binary/symbols.h"

#define RUN_ACTOR "ponyint_actor_run"

/* A message's own phase is told at the tick, so one kind serves for all. */
static const struct {
    const char *name;
    enum pony_phase phase;
} callees[] = {
    {"ponyint_gc_mark", PONY_GC_MARK},
    {"ponyint_mark_done", PONY_GC_MARK},
    {"ponyint_heap_endgc", PONY_GC_SWEEP},
    {"ponyint_gc_sweep", PONY_GC_SWEEP},
    {"ponyint_gc_acquire", PONY_APP},
    {"ponyint_gc_release", PONY_APP},
    {"ponyint_cycle_ack", PONY_APP},
    {"ponyint_cycle_unblock", PONY_APP},
    {"try_gc", PONY_HELPER},
    {"send_block", PONY_HELPER},
    {"handle_message", PONY_HELPER},
};

struct reader_of_calls {
    const struct elf_file *file;
    struct symbols symbols;
    struct pony_config *config;
    size_t call_count;
    size_t runner_count;
    u32 phases_seen;
};

/* GCC adds endings such as ".part.0". */
static bool is_named(const struct elf_symbol *symbol, const char *name)
{
    return symbol && strcspn(symbol->name, ".") == strlen(name) &&
           !strncmp(symbol->name, name, strlen(name));
}

static const struct elf_symbol *callee_of(const struct reader_of_calls *reader,
                                          const struct instruction *call)
{
    u64 address;

    return call && call->callee && elf_file_address_of(reader->file, call->callee, &address)
               ? symbols_find(&reader->symbols, address, address)
               : NULL;
}

static enum pony_phase phase_of_function(const struct elf_symbol *symbol)
{
    for (size_t i = 0; i < COUNT_OF(callees); i++)
        if (is_named(symbol, callees[i].name))
            return callees[i].phase;
    return PONY_MISC;
}

/* An indirect call is the actor's dispatch, trace or finaliser. Its neighbours tell which. */
static enum pony_phase phase_of_call(const struct reader_of_calls *reader,
                                     const struct listing *calls, size_t index)
{
    const struct instruction *call = &calls->instructions.items[index];
    const struct elf_symbol *before = callee_of(reader, index ? call - 1 : NULL);
    const struct elf_symbol *after =
        callee_of(reader, index + 1 < calls->instructions.count ? call + 1 : NULL);

    if (call->callee)
        return phase_of_function(callee_of(reader, call));
    if (call->displacement == reader->config->layout.type_dispatch)
        return PONY_APP;
    if (is_named(before, "ponyint_gc_mark") || is_named(after, "ponyint_mark_done"))
        return PONY_GC_MARK;
    return is_named(after, "ponyint_heap_final") ? PONY_MISC : PONY_APP;
}

static struct listing calls_in(const struct elf_file *file, const struct elf_symbol *function,
                               u64 *offset)
{
    struct listing listing = {0};

    if (elf_file_offset_of(file, function->address, offset))
        listing_decode(file, (struct code_range){*offset, function->size}, &listing);
    array_keep_if(&listing.instructions, instruction, instruction->operation == OPERATION_CALL);
    return listing;
}

static void read_function(struct reader_of_calls *reader, const struct elf_symbol *function)
{
    bool runs_actor = is_named(function, RUN_ACTOR) || phase_of_function(function) == PONY_HELPER;
    bool may_call_it = is_named(function, "run_thread") || is_named(function, "run") ||
                       is_named(function, "run_pinned_actors") ||
                       is_named(function, "ponyint_sched_start");
    struct pony_config *config = reader->config;
    u64 offset = 0;
    SCOPED struct listing calls =
        runs_actor || may_call_it ? calls_in(reader->file, function, &offset) : (struct listing){0};

    for (size_t i = 0; i < calls.instructions.count; i++) {
        const struct instruction *call = &calls.instructions.items[i];
        u32 returns_to = function->address + call->offset - offset + call->length;
        enum pony_phase phase = phase_of_call(reader, &calls, i);

        if (may_call_it && is_named(callee_of(reader, call), RUN_ACTOR) &&
            reader->runner_count < PONY_MAX_RUNNERS)
            config->runners[reader->runner_count++] = returns_to;
        if (!runs_actor)
            continue;
        reader->phases_seen |= 1U << phase;
        if (reader->call_count++ < PONY_MAX_CALLS)
            config->calls[reader->call_count - 1] = returns_to * 8 + phase;
    }
}

bool pony_read_calls(struct pony_config *config, const struct elf_file *file)
{
    const u32 needed = 1U << PONY_APP | 1U << PONY_GC_MARK | 1U << PONY_GC_SWEEP;
    struct reader_of_calls reader = {.file = file, .config = config};

    symbols_read(&reader.symbols, file, NULL);
    array_for_each (function, &reader.symbols.functions) {
        bool is_pop = is_named(function, "ponyint_thread_messageq_pop");
        u64 offset;

        read_function(&reader, function);
        if ((is_pop || is_named(function, "read_msg")) &&
            elf_file_offset_of(file, function->address, &offset)) {
            config->message_code[is_pop][0] = offset;
            config->message_code[is_pop][1] = function->size;
        }
    }
    symbols_free(&reader.symbols);
    return reader.runner_count && reader.call_count <= PONY_MAX_CALLS &&
           (reader.phases_seen & needed) == needed;
}
