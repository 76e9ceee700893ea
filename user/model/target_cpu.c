#include "model/target_cpu.h"

#include "base/clock.h"
#include "target/process.h"

void target_cpu_init(struct target_cpu *cpu)
{
    *cpu = (struct target_cpu){.by_pid = TABLE_OF(struct cpu_account)};
    cpu->by_pid.frees_singly = true;
}

void target_cpu_free(struct target_cpu *cpu)
{
    table_free(&cpu->by_pid);
}

static void open_account(struct target_cpu *cpu, pid_t pid, struct cpu_account account)
{
    account.ran_at = now_ns();
    *(struct cpu_account *)table_put(&cpu->by_pid, &pid, sizeof(pid), NULL) = account;
}

void target_cpu_add(struct target_cpu *cpu, pid_t pid)
{
    open_account(cpu, pid,
                 (struct cpu_account){.parent = process_parent(pid),
                                      .own_ns = process_cpu_ns(pid),
                                      .reaped_ns = process_reaped_cpu_ns(pid)});
}

/* Returns by how much it has grown. */
static u64 raise_to(u64 *counted, u64 now)
{
    u64 growth = now - MIN(now, *counted);

    *counted += growth;
    return growth;
}

static void count_own(struct target_cpu *cpu, struct cpu_account *account, u64 own_ns)
{
    account->recent_ns = raise_to(&account->own_ns, own_ns);
    cpu->total_ns += account->recent_ns;
}

/* A short-lived child's last reading misses much of its time. Its parent's has it all. */
static u64 read_reaped(pid_t pid, const struct cpu_account *account)
{
    return account->has_reaped ? process_reaped_cpu_ns(pid) : 0;
}

/* An orphan is reaped by another process than the one that forked it. */
static void close_account(struct target_cpu *cpu, const struct process_record *record)
{
    pid_t pid = (pid_t)record->pid;
    u32 id = table_find(&cpu->by_pid, &pid, sizeof(pid));

    if (id == TABLE_NONE)
        return;

    struct cpu_account *account = table_value(&cpu->by_pid, id);
    struct cpu_account *parent = table_get(&cpu->by_pid, &record->parent, sizeof(pid));
    u64 own_ns = record->has_left ? 0 : process_cpu_ns(pid);

    count_own(cpu, account, MAX(own_ns, record->cpu_ns));
    cpu->total_ns += raise_to(&account->reaped_ns, read_reaped(pid, account));
    if (parent && !cpu->leaves_out_children) {
        parent->reaped_ns += account->own_ns + account->reaped_ns;
        parent->has_reaped = true;
    }
    table_remove(&cpu->by_pid, id);
}

void target_cpu_on_event(struct target_cpu *cpu, const struct process_record *record, pid_t parent)
{
    pid_t pid = (pid_t)record->pid;

    if (record->event == PROCESS_FORK)
        open_account(cpu, pid, (struct cpu_account){.parent = parent});
    else if (record->event == PROCESS_EXIT)
        close_account(cpu, record);
    else if (record->event != PROCESS_PROBED_THREAD_EXIT && !record->previous_image)
        open_account(cpu, pid,
                     (struct cpu_account){.own_ns = record->cpu_ns,
                                          .reaped_ns = process_reaped_cpu_ns(pid)});
}

static pid_t pid_of(const struct target_cpu *cpu, u32 id)
{
    return *(const pid_t *)table_key(&cpu->by_pid, id, NULL);
}

/* A child that has gone is in its parent's figure, and has been counted itself. Until the record of
 * its end has closed its account, the parent's figure would count it again. */
u64 target_cpu_read(struct target_cpu *cpu)
{
    u64 now = now_ns();

    for (EACH_ID(id, &cpu->by_pid)) {
        struct cpu_account *account = table_value(&cpu->by_pid, id);

        account->seen_reaped_ns = read_reaped(pid_of(cpu, id), account);
    }
    for (EACH_ID(id, &cpu->by_pid)) {
        struct cpu_account *account = table_value(&cpu->by_pid, id);
        struct cpu_account *parent = table_get(&cpu->by_pid, &account->parent, sizeof(pid_t));
        u64 own_ns = process_cpu_ns(pid_of(cpu, id));

        count_own(cpu, account, own_ns);
        if (account->recent_ns)
            account->ran_at = now;
        if (parent && !own_ns && account->own_ns)
            parent->seen_reaped_ns = 0;
    }
    for (EACH_ID(id, &cpu->by_pid)) {
        struct cpu_account *account = table_value(&cpu->by_pid, id);

        cpu->total_ns += raise_to(&account->reaped_ns, account->seen_reaped_ns);
    }
    return cpu->total_ns;
}

struct cpu_account target_cpu_of(const struct target_cpu *cpu, pid_t pid)
{
    const struct cpu_account *account = table_get(&cpu->by_pid, &pid, sizeof(pid));

    return account ? *account : (struct cpu_account){0};
}
