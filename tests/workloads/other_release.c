/* Preloaded, it makes the kernel seem to be the release in $RELEASE, as one with backports does. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *system)
{
    int result = (int)syscall(SYS_uname, system);

    snprintf(system->release, sizeof(system->release), "%s", getenv("RELEASE") ?: "");
    return result;
}
