/* Where PHP keeps things. */
#pragma once

#include "unwind.h"

/* The same from 8.2 to 8.5. */
#define PHP_FRAME_OPERATION 0
#define PHP_FRAME_FUNCTION 24
#define PHP_FRAME_THIS 32
#define PHP_FRAME_FLAGS 40
#define PHP_FRAME_PREVIOUS 48
#define PHP_FLAG_ENTRY (1 << 17)
#define PHP_FLAG_GENERATOR (1 << 24)
#define PHP_FUNCTION_NAME 8
#define PHP_FUNCTION_CLASS 16
#define PHP_FUNCTION_IS_INTERNAL 1
#define PHP_OPERATIONS_BEFORE_FILE 64
#define PHP_FIRST_LINE_AFTER_FILE 8
#define PHP_LAST_LINE_AFTER_FILE 12
#define PHP_OPERATION_SIZE 32
#define PHP_OPERATION_DETAIL 20
#define PHP_OPERATION_LINE 24
#define PHP_OPERATION_CODE 28
#define PHP_OPERATION_INCLUDE 73
#define PHP_CLASS_NAME 8
#define PHP_TEXT_HASH 8
#define PHP_TEXT_LENGTH 16
#define PHP_TEXT_DATA 24
#define PHP_GENERATOR_FRAME 56
#define PHP_GENERATOR_DELEGATE 152
#define PHP_HEAP_SIZE 16
#define PHP_HEAP_PEAK 24
#define PHP_SERVER_SCRIPT 40

#define PHP_MAX_TEXT 1024

/* A function's record has this address; any other is that of a request's script. */
#define PHP_LABEL_FUNCTION 1

enum php_fact {
    PHP_FACT_NAME,
    PHP_FACT_CLASS,
    PHP_FACT_FILE,
    PHP_FACT_PLACE, /* the first line, and above it how the file was included */
};

enum php_hook {
    PHP_HOOK_BEGIN,
    PHP_HOOK_END,
};

/* Addresses of variables. */
struct php_config {
    u64 frame;
    u64 heap;
    u64 script;        /* also the id of each request */
    u64 function_file; /* an offset */
    u64 code_start, code_size, evaluator;
    struct unwind_rule evaluator_rule; /* once its frame is made, by the stack pointer */
};

#define PHP_HOOK_CONFIG_SIZE __builtin_offsetof(struct php_config, code_start)
