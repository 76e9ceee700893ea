/* What the event vmem tells the user. These are its event_ops of the same names. */
#pragma once

#include "event/vmem/vmem.h"

void vmem_add_notes(void *self, struct shared_notes *shared);
void vmem_print_tables(const void *self);
void vmem_print_totals(const void *self);
