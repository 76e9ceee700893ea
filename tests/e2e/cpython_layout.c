/* Prints, from one CPython's own headers, the offsets that the tracer keeps for it. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#include "internal/pycore_pystate.h"
#if PY_MINOR_VERSION >= 9
#include "internal/pycore_interp.h"
#include "internal/pycore_runtime.h"
#endif
#if PY_MINOR_VERSION >= 11
#include "internal/pycore_dict.h"
#include "internal/pycore_frame.h"
#include "internal/pycore_object.h"
#endif
#if PY_MINOR_VERSION >= 14
#include "internal/pycore_interpframe_structs.h"
#endif

#define VALUE(name, value) printf("%s %ld\n", #name, (long)(value))
#define OFFSET(name, type, field) VALUE(name, offsetof(type, field))
#define DEBUG_SLOT(name, field) VALUE(slot_##name, offsetof(_Py_DebugOffsets, field) / 8)

static void print_threads(void)
{
    OFFSET(runtime_interpreters, _PyRuntimeState, interpreters.head);
    OFFSET(interpreter_next, PyInterpreterState, next);
    OFFSET(thread_previous, PyThreadState, prev);
    OFFSET(thread_next, PyThreadState, next);
    OFFSET(thread_interpreter, PyThreadState, interp);
    OFFSET(thread_id, PyThreadState, thread_id);
    VALUE(thread_serial, offsetof(PyThreadState, id) - offsetof(PyThreadState, thread_id));
#if PY_MINOR_VERSION <= 10
    OFFSET(interpreter_threads, PyInterpreterState, tstate_head);
    OFFSET(thread_frame, PyThreadState, frame);
#else
    OFFSET(interpreter_threads, PyInterpreterState, threads.head);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    OFFSET(thread_frame, PyThreadState, cframe);
    OFFSET(cframe_frame, _PyCFrame, current_frame);
    OFFSET(cframe_previous, _PyCFrame, previous);
#elif PY_MINOR_VERSION >= 13
    OFFSET(thread_frame, PyThreadState, current_frame);
#endif
#if PY_MINOR_VERSION <= 11
    OFFSET(interpreter_modules, PyInterpreterState, modules);
#else
    OFFSET(interpreter_modules, PyInterpreterState, imports.modules);
#endif
}

static void print_frames(void)
{
#if PY_MINOR_VERSION <= 10
    OFFSET(frame_previous, PyFrameObject, f_back);
    OFFSET(frame_code, PyFrameObject, f_code);
    OFFSET(frame_instruction, PyFrameObject, f_lasti);
#else
    OFFSET(frame_previous, _PyInterpreterFrame, previous);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    OFFSET(frame_code, _PyInterpreterFrame, f_code);
    OFFSET(frame_instruction, _PyInterpreterFrame, prev_instr);
#elif PY_MINOR_VERSION >= 13
    OFFSET(frame_code, _PyInterpreterFrame, f_executable);
    OFFSET(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION == 11
    OFFSET(frame_entry, _PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION >= 12
    OFFSET(frame_entry, _PyInterpreterFrame, owner);
#endif
#if PY_MINOR_VERSION == 12 || PY_MINOR_VERSION == 13
    VALUE(frame_entry_owner, FRAME_OWNED_BY_CSTACK);
#elif PY_MINOR_VERSION >= 14
    VALUE(frame_entry_owner, FRAME_OWNED_BY_INTERPRETER);
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
    OFFSET(frame_bytecode_index, _PyInterpreterFrame, tlbc_index);
    OFFSET(code_bytecode_copies, PyCodeObject, co_tlbc);
#endif
}

static void print_code(void)
{
    OFFSET(code_name, PyCodeObject, co_name);
    OFFSET(code_file, PyCodeObject, co_filename);
    OFFSET(code_first_line, PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION <= 9
    OFFSET(code_lines, PyCodeObject, co_lnotab);
#else
    OFFSET(code_lines, PyCodeObject, co_linetable);
#endif
#if PY_MINOR_VERSION <= 10
    OFFSET(code_qualified_name, PyCodeObject, co_name);
    OFFSET(code_size, PyCodeObject, co_zombieframe);
#else
    OFFSET(code_qualified_name, PyCodeObject, co_qualname);
    OFFSET(code_size, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION >= 12
    OFFSET(code_version, PyCodeObject, co_version);
#endif
}

static void print_objects(void)
{
    PyASCIIObject text = {0};
    unsigned state;

    text.state.kind = 1;
    memcpy(&state, &text.state, sizeof(state));
    VALUE(text_kind_shift, __builtin_ctz(state));
    OFFSET(object_type, PyObject, ob_type);
    OFFSET(bytes_length, PyVarObject, ob_size);
    OFFSET(bytes_data, PyBytesObject, ob_sval);
    OFFSET(text_length, PyASCIIObject, length);
    OFFSET(text_state, PyASCIIObject, state);
    VALUE(text_ascii_data, sizeof(PyASCIIObject));
    VALUE(text_compact_data, sizeof(PyCompactUnicodeObject));
    VALUE(object_size, sizeof(PyObject));
    OFFSET(dict_keys, PyDictObject, ma_keys);
    OFFSET(dict_values, PyDictObject, ma_values);
    OFFSET(type_dict_offset, PyTypeObject, tp_dictoffset);
    OFFSET(type_basic_size, PyTypeObject, tp_basicsize);
    OFFSET(type_flags, PyTypeObject, tp_flags);
    OFFSET(type_cached_keys, PyHeapTypeObject, ht_cached_keys);
}

static void print_collector(void)
{
#if PY_MINOR_VERSION <= 12
    OFFSET(interpreter_id, PyInterpreterState, id);
#endif
#if PY_MINOR_VERSION == 8
    OFFSET(gc_collecting, _PyRuntimeState, gc.collecting);
    OFFSET(gc_statistics, _PyRuntimeState, gc.generation_stats);
#elif PY_MINOR_VERSION <= 12
    OFFSET(gc_collecting, PyInterpreterState, gc.collecting);
    OFFSET(gc_statistics, PyInterpreterState, gc.generation_stats);
#endif
#if PY_MINOR_VERSION <= 11
    OFFSET(runtime_gil, _PyRuntimeState, ceval.gil);
#elif PY_MINOR_VERSION == 12
    OFFSET(interpreter_gil, PyInterpreterState, ceval.gil);
#endif
#if PY_MINOR_VERSION >= 15
    VALUE(gc_statistics_size,
          offsetof(struct gc_stats, old) + 2 * sizeof(struct gc_old_stats_buffer));
#endif
#ifdef Py_GIL_DISABLED
    OFFSET(interpreter_stopper, PyInterpreterState, stoptheworld.requester);
#endif
}

static void print_debug_slots(void)
{
#if PY_MINOR_VERSION >= 13
    DEBUG_SLOT(runtime_interpreters, runtime_state.interpreters_head);
    DEBUG_SLOT(interpreter_next, interpreter_state.next);
    DEBUG_SLOT(interpreter_threads, interpreter_state.threads_head);
    DEBUG_SLOT(interpreter_modules, interpreter_state.imports_modules);
    DEBUG_SLOT(thread_frame, thread_state.current_frame);
    DEBUG_SLOT(thread_id, thread_state.thread_id);
    DEBUG_SLOT(frame_instruction, interpreter_frame.instr_ptr);
    DEBUG_SLOT(frame_entry, interpreter_frame.owner);
    DEBUG_SLOT(code_file, code_object.filename);
    DEBUG_SLOT(interpreter_id, interpreter_state.id);
    DEBUG_SLOT(interpreter_gc, interpreter_state.gc);
    DEBUG_SLOT(interpreter_gil, interpreter_state.ceval_gil);
    DEBUG_SLOT(gc_collecting, gc.collecting);
    DEBUG_SLOT(code_size, code_object.co_code_adaptive);
#endif
}

int main(void)
{
    print_threads();
    print_frames();
    print_code();
    print_objects();
    print_collector();
    print_debug_slots();
    return 0;
}
