/* Runs where a Java thread gets a new buffer to allocate from, and where an object is too large for
 * one. The object that did not fit stands for the whole buffer. */
#include "runtime/hotspot.h"
#include "uprobe/actions.h"

GLOBAL int hotspot_allocation_hook(struct probe_thread *thread, const struct probe_action *action)
{
    NOT_NULL(thread && action);

    struct managed_allocation *found = &thread->allocation.managed;
    const u64 *registers = thread->event.registers;

    found->kind = registers[ARGUMENT_REGISTER(0)];
    found->bytes = registers[ARGUMENT_REGISTER(2)];
    found->object_size =
        action->hook == HOTSPOT_HOOK_NEW_BUFFER ? registers[ARGUMENT_REGISTER(3)] : found->bytes;
    return 0;
}
