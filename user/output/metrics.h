/* The statistics in Prometheus's text format, with a bounded number of series. */
#pragma once

#include "base/buffer.h"
#include "profile/statistics.h"

void metrics_encode(const struct statistics *statistics, u64 samples, struct buffer *out);
