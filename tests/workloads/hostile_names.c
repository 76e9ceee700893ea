/* A function, a file, a context and a thread whose names would break any output that trusted them.
 */
#include "tracer.h"
#include "workload.h"

#include <sys/prctl.h>

#define HOSTILE                                                                                    \
    ";\"'\n\x1b[2J</script><img src=x onerror=document.title='owned'>]]>&lt;\xff\xef\xbf\xbf"

int main(void)
{
    prctl(PR_SET_NAME, ";\"'\n\x1b</script>\xff");
    tracer_context_enter(tracer_context_create("context" HOSTILE));
    tracer_push("function" HOSTILE, "file" HOSTILE, 1);
    wait_for_start();
    burn(0.2);
    return 0;
}
