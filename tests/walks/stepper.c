/* Usage: stepper PID
 *
 * Stops the thread that is reading its standard input, and steps it until it reads that again. At
 * each instruction it walks the thread as the tracer walks a sleeping one, and gives the sample to
 * the stack engine. It prints a line of JSON for each run of steps that have the same result.
 *
 * It also watches each call and return, so it knows the native stack without unwinding. */
#include "tracee.h"

#include <sys/syscall.h>

#define MAX_STEPS 500000
#define LONGEST_INSTRUCTION 15
#define SYSCALL_INSTRUCTION 0x050f

struct call {
    u64 caller_sp;
    u64 return_address; /* 0 for one that was made before the first step */
};

struct stepper {
    struct tracee tracee;
    ARRAY(struct call) calls; /* the outermost first */
    json_t *last;
    json_int_t repeats;
};

static pid_t find_reader(pid_t pid)
{
    SCOPED struct pids threads = process_threads(pid);
    pid_t found = 0;

    array_for_each (tid, &threads.all) {
        SCOPED struct buffer call = {0};

        process_read_entry(&call, *tid, "syscall");
        found = strncmp(buffer_text(&call), "0 0x0 ", 6) == 0 ? *tid : found;
    }
    return found;
}

static bool is_about_to_read(const struct stepper *stepper)
{
    return stepper->tracee.regs.rax == SYS_read && !stepper->tracee.regs.rdi &&
           memory_u16(&stepper->tracee.world.memory, stepper->tracee.regs.rip) ==
               SYSCALL_INSTRUCTION;
}

static void follow_calls(struct stepper *stepper, const struct user_regs_struct *before)
{
    u64 sp = stepper->tracee.regs.rsp;
    bool has_jumped =
        stepper->tracee.regs.rip - before->rip > LONGEST_INSTRUCTION ||
        memory_word(&stepper->tracee.world.memory, before->rsp) == stepper->tracee.regs.rip;

    /* A longjmp sets the stack pointer first. Until it has jumped, the calls are still there. */
    while (has_jumped && stepper->calls.count &&
           stepper->calls.items[stepper->calls.count - 1].caller_sp <= sp)
        stepper->calls.count--;

    u64 pushed = sp == before->rsp - 8 ? memory_word(&stepper->tracee.world.memory, sp) : 0;

    if (pushed - before->rip - 1 < LONGEST_INSTRUCTION &&
        stepper->tracee.regs.rip - before->rip > pushed - before->rip)
        array_push(&stepper->calls, {before->rsp, pushed});
}

static bool is_caller(const struct stepper *stepper, const struct frame *frame, struct call call)
{
    const struct module *module = process_module_at(stepper->tracee.process, call.return_address);

    return frame->stack_address == call.caller_sp &&
           (!module || frame->kind != FRAME_FILE ||
            frame->offset + 1 ==
                call.return_address - module->mapping.start + module->mapping.offset);
}

static const char *judge_native(const struct stepper *stepper, const struct sample_record *sample)
{
    const struct frame *callers = (const struct frame *)(sample + 1) + 1;
    size_t count = sample->native_count - !!sample->native_count, depth = stepper->calls.count;
    bool is_whole = sample->native_status == WALK_COMPLETE;

    if (count > depth)
        return "wrong";
    for (size_t i = 0; i < count; i++) {
        struct call call = stepper->calls.items[(is_whole ? count : depth) - 1 - i];

        /* In longjmp, the calls that it leaves are gone already, and it returns to the setjmp. */
        if (!i && is_whole && count < depth)
            call.return_address = 0;
        if (!is_caller(stepper, &callers[i], call))
            return "wrong";
    }
    return !is_whole ? "cut" : count == depth ? "exact" : "landing";
}

static void print_run(struct stepper *stepper)
{
    if (!stepper->last)
        return;
    json_object_set_new(stepper->last, "steps", json_integer(stepper->repeats));
    json_dumpf(stepper->last, stdout, 0);
    putchar('\n');
    json_decref(stepper->last);
}

static bool has_same(const json_t *left, const json_t *right, const char *key)
{
    return json_equal(json_object_get(left, key), json_object_get(right, key));
}

static void note_step(struct stepper *stepper, const struct sample_record *sample)
{
    u64 pc = stepper->tracee.regs.rip;
    const struct module *module = process_module_at(stepper->tracee.process, pc);
    json_t *step = json_pack("{sssosisisssIsI}", "native", judge_native(stepper, sample), "frames",
                             script_frames(&stepper->tracee.engine, sample), "depth",
                             (int)stepper->calls.count, "walked", sample->native_count - 1, "file",
                             module ? module->mapping.path : "", "offset",
                             module ? pc - module->mapping.start + module->mapping.offset : pc,
                             "code", memory_word(&stepper->tracee.world.memory, pc));

    if (has_same(step, stepper->last, "native") && has_same(step, stepper->last, "frames") &&
        has_same(step, stepper->last, "walked")) {
        stepper->repeats++;
        json_decref(step);
        return;
    }
    print_run(stepper);
    stepper->last = step;
    stepper->repeats = 1;
}

static void attach(struct stepper *stepper, pid_t pid)
{
    pid_t tid;

    for (u64 deadline = now_ns() + 60 * NS_PER_SECOND; !(tid = find_reader(pid));)
        if (now_ns() > deadline)
            errx(1, "no thread reads its standard input");
    tracee_open(&stepper->tracee, pid);
    tracee_stop(&stepper->tracee, tid);

    /* Only the calls that are open already have to be taken from a walk. */
    const struct sample_record *first = tracee_walk(&stepper->tracee);

    for (size_t i = first->native_count; i-- > 1;)
        array_push(&stepper->calls, {((const struct frame *)(first + 1))[i].stack_address, 0});
}

int main(int count, char **words)
{
    static struct stepper stepper;
    long signal = 0;

    if (count != 2)
        errx(2, "usage: stepper PID");
    attach(&stepper, (pid_t)strtol(words[1], NULL, 10));
    puts("attached");
    fflush(stdout);
    for (int step = 0; !step || !is_about_to_read(&stepper); step++) {
        struct user_regs_struct before = stepper.tracee.regs;

        if (step == MAX_STEPS ||
            ptrace(PTRACE_SINGLESTEP, stepper.tracee.thread.key.tid, NULL, signal))
            errx(1, "the thread did not come back to its input");
        signal = tracee_await_stop(&stepper.tracee);
        follow_calls(&stepper, &before);
        note_step(&stepper, tracee_walk(&stepper.tracee));
    }
    print_run(&stepper);
    return 0;
}
