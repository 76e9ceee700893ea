/* Lets go of the files that the target no longer uses. A held file keeps its disk space if it is
 * deleted, its file system mounted, and room in the kernel's maps. */
#pragma once

#include "stack/engine.h"

/* For each turn of the event loop, with no sample half handled. */
void release_idle_files(struct engine *engine);
