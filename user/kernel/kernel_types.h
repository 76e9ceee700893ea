/* The few of the kernel's types that the BPF programs name. libbpf copies all 150,000 for each
 * object that it loads and searches them once for each name, which took most of a short run. */
#pragma once

#include <bpf/btf.h>

/* Writes, as raw BTF, the kernel's structs that have the name of one in `wanted`, with all that
 * they hold by value. Returns a negative errno on failure. */
int kernel_types_write(int fd, const struct btf *wanted);
