#include "runtime/goroutines.h"

#include "base/text.h"
#include "binary/code_search.h"

#define MAX_TRIES 3
#define MAX_GOROUTINE_SIZE 512

/* In a `g`. The last two count back from its id and from its labels. */
#define SAVED_STACK_POINTER 56
#define SAVED_PC 64
#define STATUS_BEFORE_ID 8
#define START_BEFORE_LABELS 48

enum status {
    STATUS_RUNNABLE = 1,
    STATUS_RUNNING,
    STATUS_SYSTEM_CALL,
    STATUS_WAITING,
    STATUS_MOVING_STACK = 8,
    STATUS_PREEMPTED,
    STATUS_LEAKED,
    STATUS_SCANNED = 0x1000, /* a bit that is added to any other status */
};

struct goroutine {
    u64 id, status, stack_pointer, pc, start;
};

static bool has_operand(const struct memory_operands *operands, u64 address)
{
    for (size_t i = 0; i < operands->count; i++)
        if (operands->all[i].is_address && operands->all[i].value == address)
            return true;
    return false;
}

/* Appending to a slice uses all three of its words. */
static u64 find_slice(const struct elf_file *file, const struct go_function *function)
{
    u64 offset;

    if (!elf_file_offset_of(file, function->address, &offset))
        return 0;

    struct memory_operands operands =
        code_operands(file, (struct code_range){offset, function->size});

    for (const struct memory_operand *one = operands.all; one < operands.all + operands.count;
         one++)
        if (one->is_address && one->size == sizeof(u64) && has_operand(&operands, one->value + 8) &&
            has_operand(&operands, one->value + 16) && one != operands.all &&
            one[-1].value != one->value - 8)
            return one->value;
    return 0;
}

struct goroutine_places goroutines_find(const struct go_table *table)
{
    struct goroutine_places places = {0};
    struct go_function function;

    for (u32 index = 0; index < table->function_count && !places.runtime_end; index++) {
        if (!go_table_function(table, index, &function) ||
            !text_starts_with(function.name, "runtime."))
            continue;
        places.runtime_start = places.runtime_start ?: function.address;
        if (strcmp(function.name, "runtime.allgadd") == 0)
            places.all = find_slice(table->file, &function);
        else if (strcmp(function.name, "runtime.main") == 0)
            places.main = function.address;
        else if (strcmp(function.name, "runtime.goexit") == 0 && places.main)
            places.runtime_end = function.address;
    }
    return places;
}

static struct goroutine read_goroutine(const struct go_config *layout, const struct memory *memory,
                                       u64 address)
{
    u64 words[MAX_GOROUTINE_SIZE / sizeof(u64)];

    if (!memory_read(memory, address, words, layout->labels))
        return (struct goroutine){0};
    return (struct goroutine){words[layout->id / 8],
                              (u32)words[(layout->id - STATUS_BEFORE_ID) / 8] & ~STATUS_SCANNED,
                              words[SAVED_STACK_POINTER / 8], words[SAVED_PC / 8],
                              words[(layout->labels - START_BEFORE_LABELS) / 8]};
}

/* Go's own dump leaves out the runtime's goroutines too. */
static bool is_listed(const struct goroutine_places *places, struct goroutine goroutine)
{
    bool is_alive = (goroutine.status >= STATUS_RUNNABLE && goroutine.status <= STATUS_WAITING) ||
                    (goroutine.status >= STATUS_MOVING_STACK && goroutine.status <= STATUS_LEAKED);

    return is_alive &&
           (goroutine.start == places->main || goroutine.start < places->runtime_start ||
            goroutine.start >= places->runtime_end);
}

static enum task_state state_of(u64 status)
{
    if (status == STATUS_RUNNING || status == STATUS_MOVING_STACK)
        return TASK_RUNNING;
    return status == STATUS_RUNNABLE || status == STATUS_PREEMPTED ? TASK_RUNNABLE : TASK_BLOCKED;
}

enum task_listing goroutines_read(const struct goroutine_places *places,
                                  const struct go_config *layout, const struct memory *memory,
                                  const struct task_sink *sink)
{
    struct memory live = memory_live(memory);
    SCOPED struct buffer all = {0};
    struct task task = {0};
    u64 slice[2];

    if (!layout->id || !memory_read(&live, places->all, slice, sizeof(slice)))
        return TASKS_NONE;
    if (!memory_append(&live, slice[0], MIN(slice[1], MAX_TASKS) * sizeof(u64), &all))
        return TASKS_SOME;
    for (size_t i = 0; i < all.size / sizeof(u64); i++) {
        u64 address = ((const u64 *)all.data)[i];
        struct goroutine now = read_goroutine(layout, &live, address), before;

        /* A stack is its own only if the goroutine has not moved on meanwhile. */
        task.is_native = false;
        for (int tries = 0; tries < MAX_TRIES && !task.is_native && is_listed(places, now) &&
                            state_of(now.status) != TASK_RUNNING;
             tries++) {
            sink->walk(sink->context, now.pc, now.stack_pointer, now.pc != now.start);
            before = now;
            now = read_goroutine(layout, &live, address);
            task.is_native = memcmp(&before, &now, sizeof(now)) == 0;
        }
        if (!is_listed(places, now))
            continue;
        task.id = address;
        task.state = state_of(now.status);
        task.name.size = 0;
        buffer_printf(&task.name, "%lu", now.id);
        sink->take(sink->context, &task);
    }
    task_free(&task);
    return slice[1] > MAX_TASKS ? TASKS_SOME : TASKS_ALL;
}
