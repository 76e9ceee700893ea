/* The statistics that a program keeps through tracer.h. */
#pragma once

#include "runtime/header.h"
#include "runtime/runtime.h"
#define TRACER_LAYOUT_ONLY
#include "tracer.h"

void header_read_statistics(struct runtime_instance *instance, const struct memory *memory,
                            const struct reading_sink *sink);
void header_read_report(const struct runtime_instance *instance, const struct memory *memory,
                        u64 address, const struct reading_sink *sink);
