/* Kubernetes pods. A pod is the cgroup around its containers, which outlasts their restarts. */
#pragma once

#include "target/containers.h"
#include "target/members.h"

/* `wanted` is NAME or NAMESPACE/NAME. Adds its cgroup, and gives its name and namespace to `found`.
 * Logs the candidates and returns false unless just one fits. */
bool pods_find(struct containers *containers, const char *wanted, struct cgroups *cgroups,
               struct origin *found);
