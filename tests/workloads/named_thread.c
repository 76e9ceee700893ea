/* An agent for a JVM, which starts a busy thread that the JVM knows nothing of. */
#include "workload.h"

#include <pthread.h>

static void *work(void *unused)
{
    burn(1000);
    return unused;
}

int Agent_OnLoad(void *machine, char *name, void *reserved)
{
    pthread_t thread;

    (void)machine;
    return pthread_create(&thread, NULL, work, reserved) ?: pthread_setname_np(thread, name);
}
