/* Sends waits and calls for the time axis. */
#pragma once

#include "slice_record.h"
#include "track/base.h"

extern volatile struct slice_control slice_controls[SLICE_KIND_COUNT];

int slice_send(struct slice_record *record);
