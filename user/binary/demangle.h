#pragma once

/* The name that the programmer wrote: C++ and Rust are demangled, without parameters or hash,
 * and the symbol's version and the compiler's suffixes (.cold, .isra.0) go. The caller frees it. */
char *demangle(const char *symbol);
