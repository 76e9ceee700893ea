/* CPython as a runtime: attaching to a process, and which native frames are only its own. */
#include "runtime/cpython/cpython.h"
#include "runtime/cpython/objects.h"

static enum attach_result attach(struct runtime_instance *instance, const struct memory *memory,
                                 const struct loaded_files *files)
{
    const struct cpython *python = cpython_of(instance);
    const struct cpython_offsets *offsets = &python->layout.walker;
    struct cpython_config config = {
        .runtime = loaded_variable(files, "_PyRuntime", python->runtime_address),
        .code_type = loaded_variable(files, "PyCode_Type", python->code_type_address),
        .offsets = *offsets,
    };
    u64 interpreter = memory_word(memory, config.runtime + offsets->runtime_interpreters);
    u64 thread = interpreter ? memory_word(memory, interpreter + offsets->interpreter_threads) : 0;

    /* Before it starts there is nothing to check. The walker checks each frame all the same. */
    if (thread && memory_word(memory, thread + offsets->thread_interpreter) != interpreter)
        return ATTACH_MISMATCH;
    for (size_t i = 0; i < COUNT_OF(config.evaluator) && python->layout.minor >= 13; i++) {
        struct code_range range = python->interpreter.code[i].range;

        config.evaluator[i].start = loaded_code(files, range.offset);
        config.evaluator[i].size = range.size;
    }
    instance->config.never_compiles = python->layout.minor < 12;
    memcpy(instance->config.words, &config, sizeof(config));
    return ATTACH_DONE;
}

static bool has_started(const struct memory *memory, const struct loaded_files *files)
{
    const struct cpython *python = (const struct cpython *)files->interpreters[0].interpreter;

    return memory_word(memory, loaded_variable(files, "_PyRuntime", python->runtime_address) +
                                   python->layout.walker.runtime_interpreters);
}

static const char *const dispatch[] = {
    /* evaluating */
    "*PyEval_Eval*",
    "_PyEval_Vector",
    "_PyEval_Frame*",
    "_PyEvalFrame*",
    "_PyFrame_*",
    "_TAIL_CALL_*",
    "_PyJIT_Entry",
    "py_trampoline_evaluator",
    /* calling */
    "*[Vv]ector[Cc]all*",
    "*PyObject_Call*",
    "*_FastCall*",
    "_PyObject_MakeTpCall",
    "_Py_*Call*StackRef*",
    "*PyCFunction_Call",
    "_PyFunction_Call",
    "call_function*",
    "call_method",
    "call_unbound*",
    "cfunction_call*",
    "do_call_core",
    "function_code_fastcall",
    "object_vacall",
    "slot_tp_call",
    "slot_tp_init",
    "type_call",
    "wrapperdescr_*call",
    /* resuming generators */
    "gen_send*",
    "gen_iternext",
    "_PyGen_Send",
    "PyGen_am_send",
    "PyIter_Send",
    /* starting programs and threads */
    "Py_BytesMain",
    "Py_RunMain",
    "pymain_*",
    "*PyRun_*",
    "pyrun_*",
    "run_mod",
    "run_eval_code_obj",
    "pythread_wrapper",
    "t_bootstrap",
    "thread_run",
    NULL,
};

static const char *tracepoint_caveat(const struct interpreter *interpreter, const char *name)
{
    if (((const struct cpython *)interpreter)->layout.minor != 11)
        return NULL;
    if (strcmp(name, "python:function__entry") == 0)
        return "fires only in threads that have a profile function, as after "
               "sys.setprofile(slice); "
               "for CPU time alone, leave out --probes";
    return strcmp(name, "python:line") == 0 ? "has been reported to crash the interpreter" : NULL;
}

static bool read_function(const struct runtime_instance *instance, const struct memory *memory,
                          u64 address, struct script_function *function)
{
    struct cpython_heap heap = {&cpython_of(instance)->layout, memory};

    if ((address & (CPYTHON_LABEL_TEXT | CPYTHON_LABEL_INTERPRETER)) == CPYTHON_LABEL_TEXT)
        return cpython_read_text(&heap, address & ~CPYTHON_LABEL_TEXT, &function->name);
    return cpython_read_label(address, &function->name) ||
           cpython_read_function(instance, memory, address, function);
}

const struct runtime_ops cpython_runtime = {
    .own_heap = "Python's objects of up to 512 bytes; -e objects shows what holds them",
    .walk_objects = cpython_walk_objects,
    .sizes_contexts_by_walking = true,
    .detect = cpython_detect,
    .allocator = &cpython_allocator,
    .attach = attach,
    .has_started = has_started,
    .own_files = "?(lib)python*",
    .dispatch = dispatch,
    .read_function = read_function,
    .context_kind = "interpreter",
    .phases = (const char *const[]){"gc", NULL},
    .read_report = cpython_read_report,
    .read_statistics = cpython_read_statistics,
    .tracepoint_caveat = tracepoint_caveat,
    .find_tasks = cpython_find_tasks,
    .read_tasks = cpython_read_tasks,
    .holds_lock = cpython_holds_gil,
    .line = cpython_line,
    .name_imported = cpython_name_imported,
    .read_thread_name = cpython_read_thread_name,
};
