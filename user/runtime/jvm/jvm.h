/* A HotSpot JVM seen from outside: what the runtimes in this folder share. */
#pragma once

#include "runtime/hotspot.h"
#include "runtime/runtime.h"

#define JVM_MAX_SUPERCLASSES 64
#define JVM_MAX_CLASSES (1 << 20) /* with their loaders, in one search */

/* Offsets of fields, and addresses of variables. It is kept in an instance's notes. */
struct jvm {
    struct hotspot_offsets walker;
    struct java_objects objects; /* its heap is empty under ZGC and Shenandoah */
    u64 heap_start, heap_size;
    u64 collections, is_collecting;
    u64 loaders, threads;
    u64 routines;        /* the variable that leads to the list of stubs, or 0 */
    u64 class_spaces[2]; /* these are 0 without symbols */
    u64 deoptimizations;
    u64 spaces[4]; /* the Parallel collector's; else 0 */
    u16 space_top, space_end;
    u16 thread_guest_locals;

    u16 version;
    u16 object_alignment;
    u16 loader_next, loader_classes;
    u16 class_next, class_super, class_layout, class_mirror, class_fields, class_field_count,
        class_pool, class_interfaces, class_methods, class_ancestors;
    u16 pool_cache, cache_constants;
    u16 pool_size, source_file; /* the latter is in the class in 11, and later in its pool */
    u16 symbol_length, symbol_text;
    u16 constants_name, constants_flags;
    struct hotspot_scopes scopes;
    u16 compiled_constants, compiled_data_size;
    u16 list_length, list_threads; /* in 11, each thread leads to the next instead */
    u16 thread_next, thread_stack_top, thread_stack_size, thread_object, thread_name,
        thread_last_frame;
};

_Static_assert(sizeof(struct jvm) <= sizeof(((struct runtime_instance *)0)->notes), "too large");

/* One process's JVM. */
struct java {
    const struct jvm *jvm;
    const struct memory *memory;
};

static inline struct java java_of(const struct runtime_instance *instance,
                                  const struct memory *memory)
{
    return (struct java){(const struct jvm *)instance->notes, memory};
}

/* For a runtime that lives inside a JVM, and has no version of its own. */
struct interpreter *jvm_detect_guest(const struct elf_file *file, const struct unwind_table *table);

bool jvm_is_known(int version);

/* Fills in the instance's notes, and `config` unless that is null. */
enum attach_result jvm_attach(struct runtime_instance *instance, const struct memory *memory,
                              const struct loaded_files *files, struct hotspot_config *config);

/* HotSpot's own variable-length integers. */
u32 jvm_read_integer(const struct jvm *jvm, struct reader *stream);
s32 jvm_read_signed(const struct jvm *jvm, struct reader *stream);

/* These append. A class's name has dots. */
bool java_read_symbol(struct java java, u64 symbol, struct buffer *to);
bool java_read_class_name(struct java java, u64 class, struct buffer *to);
bool java_read_type_name(struct java java, u64 class, struct buffer *to); /* with [] for an array */
bool java_read_string(struct java java, u64 string, struct buffer *to);

/* For a function whose name only its code can tell. */
bool java_name_by_class(struct java java, u64 class, struct script_function *function);

/* Whether the class's name matches, as for fnmatch() with FNM_EXTMATCH. */
bool java_class_is(struct java java, u64 class, const char *pattern);

bool java_method_is(struct java java, u64 method, const char *name);

/* The first of that name that the class itself declares, or 0. */
u64 java_find_method(struct java java, u64 class, const char *name);

u64 java_pool_entry(struct java java, u64 pool, u32 index);

/* Until `take` returns false. Returns false if there are more than JVM_MAX_CLASSES. */
bool java_each_class(struct java java, bool (*take)(void *context, u64 class), void *context);

/* Each is 0 if no such class is loaded. */
void java_find_classes(struct java java, const char *const *names, u64 *classes, size_t count);

struct java_field {
    u64 name; /* a symbol */
    u32 offset;
    bool is_static;
    bool is_reference;
};

struct java_fields {
    ARRAY(struct java_field) all;
};

/* Appends those that the class itself declares. */
void java_add_fields(struct java java, u64 class, struct java_fields *fields);

/* Also in its superclasses. 0 if it has none of that name. */
u32 java_field_offset(struct java java, u64 class, const char *name);

/* Whether no object can have moved since the JVM had this count of collections. */
bool java_has_not_collected(struct java java, u32 collections);

/* The class's own object, which has its static fields. */
u64 java_mirror_of(struct java java, u64 class);

/* Appends the address of each JavaThread. */
void java_list_threads(struct java java, struct buffer *threads);
u64 java_thread_object(struct java java, u64 thread);

u64 java_class_of(struct java java, u64 object);
u64 java_reference_at(struct java java, u64 address);

/* These are 0 for a null object, and for a field that it does not have. */
u64 java_follow(struct java java, u64 object, const char *field);
u64 java_follow_static(struct java java, u64 class, const char *field);
u32 java_number(struct java java, u64 object, const char *field);

u32 java_length(struct java java, u64 array);
u64 java_item(struct java java, u64 array, u64 index);

/* Reads through a cache. A guest's function comes from the heap, so it is read again if a
 * collection got in the way. */
typedef bool java_reader(struct java java, u64 address, struct script_function *function);
bool java_read_between_collections(struct java java, java_reader *read, u64 address,
                                   struct script_function *function);

bool hotspot_read_method(struct java java, u64 method, struct script_function *function);
bool hotspot_read_compiled(struct java java, struct script_function *function);
u64 hotspot_identify_compiled(struct java java);

/* One of the stubs that are generated once, such as an intrinsic. */
struct jvm_routine {
    u64 next;
    u64 group, name;
    u64 start, end;
};

/* Returns a value for `routines`. */
u64 jvm_find_routines(const struct memory *memory, const struct loaded_file *file,
                      const struct hotspot_config *config);

/* The one of that name, in either case. With a null name, the one that holds the address. */
bool jvm_find_routine(struct java java, const char *name, u64 address, struct jvm_routine *found);

/* `known_classes` is the array of those that the JVM loads first. False if something is missing. */
bool jvm_describe_virtual_threads(struct java java, u64 known_classes,
                                  struct hotspot_virtual_threads *layout);
bool jvm_read_task_name(const struct memory *memory, struct buffer *name);
