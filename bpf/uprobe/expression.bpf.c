/* Evaluates a probe file's expressions. */
#include "walk/script.h"
#include "uprobe/actions.h"

/* A page that the target has never touched, as with many a string literal, is not mapped yet.
 * The second kind of read may sleep, and brings it in. */
static __always_inline bool read_or_fault(void *to, u32 size, u64 address)
{
    return read_target(to, size, address) || !bpf_copy_from_user(to, size, (const void *)address);
}

static __always_inline bool load(struct probe_event *event, u64 address, u64 size, u64 *value)
{
    u64 start = address & -(u64)EVENT_WINDOW_SIZE, offset = address % EVENT_WINDOW_SIZE;

    if (offset + size > EVENT_WINDOW_SIZE)
        return read_or_fault(value, size, address);
    if (start != event->window_address) {
        event->window_address = 1;
        if (!read_or_fault(event->window, EVENT_WINDOW_SIZE, start))
            return false;
        event->window_address = start;
    }

    const void *bytes = (const u8 *)event->window + offset;

    *value = *(const u64 *)bytes & (~0ULL >> ((64 - 8 * size) & 63));
    return true;
}

static __always_inline u64 calculate(u8 code, u64 a, u64 b)
{
    switch (code) {
    case OP_ADD:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_AND:
        return a & b;
    default:
        return a == b;
    }
}

struct evaluation {
    struct probe_event *event;
    const struct probe_action *action;
};

static long evaluate_one(u32 turn, struct evaluation *evaluation)
{
    struct probe_event *event = evaluation->event;
    u64 index = turn;

    opaque(index);
    if (index >= MAX_PROBE_OPERATIONS)
        return 1;

    const struct probe_operation *operation = &evaluation->action->operations[index];
    u64 left = EVENT_SLOT(operation->a), right = EVENT_SLOT(operation->b), size = operation->b;
    u64 a = event->values[left], value = 0;
    bool failed = event->failed[left];

    opaque(size);
    if (operation->code == OP_CONSTANT || operation->code == OP_REGISTER) {
        failed = false;
        value = operation->code == OP_CONSTANT ? operation->value
                                               : event->registers[operation->a % REGISTER_COUNT];
    } else if (operation->code == OP_LOAD) {
        failed = failed || size > 8 || !load(event, a + operation->value, size, &value);
    } else if (operation->code == OP_EXTEND_SIGNED) {
        value = (s64)(a << ((64 - 8 * size) & 63)) >> ((64 - 8 * size) & 63);
    } else if (operation->code == OP_SELECT) {
        u64 chosen = a ? right : EVENT_SLOT(operation->c);

        failed |= event->failed[chosen];
        value = event->values[chosen];
    } else {
        failed |= event->failed[right];
        value = calculate(operation->code, a, event->values[right]);
    }
    event->values[index] = failed ? 0 : value;
    event->failed[index] = failed;
    return 0;
}

GLOBAL int expression_evaluate(struct probe_thread *thread, const struct probe_action *action)
{
    NOT_NULL(thread && action);

    struct evaluation evaluation = {&thread->event, action};

    bpf_loop(action->operation_count, evaluate_one, &evaluation, 0);
    return 0;
}

/* Reads a string into `to`, and returns its length, or -1. */
static __always_inline long read_text(struct probe_thread *thread,
                                      const struct probe_action *action, enum probe_result result,
                                      char *to, u64 size)
{
    u64 address = result_value(thread, action, result);
    u64 length = result_value(thread, action, result + 1);

    to[0] = '\0';
    if (!result_is_given(action, result))
        return 0;
    if (result_failed(thread, action, result) || result_failed(thread, action, result + 1))
        return -1;
    if (result_is_given(action, result + 1)) {
        opaque(length);
        if (length > size - 1)
            length = size - 1;
        if (!read_or_fault(to, length, address))
            return -1;
        to[length] = '\0';
        return (long)length;
    }

    long copied = bpf_probe_read_user_str(to, size, (const void *)address);

    if (copied <= 0) {
        bpf_copy_from_user(to, 1, (const void *)address);
        bpf_copy_from_user(to, 1, (const void *)(address + size - 1));
        copied = bpf_probe_read_user_str(to, size, (const void *)address);
    }
    return copied > 0 ? copied - 1 : -1;
}

GLOBAL u64 name_read(struct probe_thread *thread, const struct probe_action *action, u64 number)
{
    NOT_NULL(thread && action);

    struct probe_name *name = &thread->name;
    long name_length = read_text(thread, action, RESULT_NAME, name->name, PROBE_NAME_SIZE);
    long file_length = read_text(thread, action, RESULT_FILE, name->file, PROBE_FILE_SIZE);
    u64 key = hash_mix(number, action->kind);

    if (name_length < 0 || file_length < 0 || result_failed(thread, action, RESULT_LINE))
        count_probe(unreadable, 1);
    if (name_length < 0) {
        key = hash_mix(key, -1);
        name->name[0] = '\0';
    }
    if (name_length > 0)
        key = text_hash(key, (const struct text_block *)name->name, name_length);
    if (file_length > 0)
        key = text_hash(key, (const struct text_block *)name->file, file_length);
    else
        name->file[0] = '\0';
    key |= 1;
    if (function_was_sent(key))
        return key;

    name->number = number;
    name->is_unreadable = name_length < 0;
    name->is_context = action->kind == ACTION_CONTEXT_ENTER;
    thread->name_piece = (struct memory_piece){.size = sizeof(*name)};
    thread->name_record = (struct function_record){
        .type = RECORD_FUNCTION, .runtime = RUNTIME_probes, .thread = thread->key, .key = key};
    if (send_record(&thread->name_record,
                    sizeof(thread->name_record) + sizeof(thread->name_piece) + sizeof(*name),
                    false))
        function_mark_sent(key);
    return key;
}
