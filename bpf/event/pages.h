/* Tells the tracer where sampled growth lies, and which addresses are released or moved. */
#pragma once

#include "track/maps.h"

/* A huge page spans as many pages as one page of a page table has entries. */
#define HUGE_PAGE_PAGES ((s64)(settings.page_size >> 3))

/* For all growth, also that which is not sampled. */
int pages_send_growth(const struct thread_key *key, struct thread_state *thread,
                      const struct page_sample *sample);

/* For each change of the kernel's counts within a system call. */
int pages_send_release(struct process_state *process, u32 has_grown);
