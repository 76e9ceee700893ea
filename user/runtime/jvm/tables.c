/* Reads the tables in which HotSpot describes its own structures to debuggers. */
#include "runtime/jvm/jvm.h"

#include "base/table.h"

#include <stdio.h>

#define MAX_ENTRIES 8192

#define MAX_FLAGS 4096
#define MAX_KEY_SIZE 256

#define KNOWN_CLASS(name)                                                                          \
    "vmClasses::_klasses[static_cast<int>(vmClassID::" name "_klass_knum)] "                       \
    "SystemDictionary::_well_known_klasses[SystemDictionary::" name "_klass_knum]"
#define COMPRESSED_OBJECTS(field)                                                                  \
    "CompressedOops::_" field " CompressedOops::_narrow_oop._" field                               \
    " Universe::_narrow_oop._" field
#define COMPRESSED_CLASSES(field)                                                                  \
    "CompressedKlassPointers::_" field " CompressedKlassPointers::_narrow_klass._" field           \
    " Universe::_narrow_klass._" field

struct tables {
    const struct memory *memory;
    const struct loaded_file *file;
    struct table values; /* by "Type::field" an offset or an address, and by "Type" a size */
    bool lacks_one;
};

static u64 variable_of(const struct tables *tables, const char *name)
{
    struct elf_symbol symbol;

    return elf_file_find_symbol(tables->file->elf, name, &symbol)
               ? tables->file->bias + symbol.address
               : 0;
}

static u64 exported(const struct tables *tables, const char *kind, const char *suffix)
{
    char name[MAX_KEY_SIZE];

    snprintf(name, sizeof(name), "gHotSpotVM%s%s", kind, suffix);
    return memory_word(tables->memory, variable_of(tables, name));
}

/* The names are constants, so the file has them. */
static const char *text_at(const struct tables *tables, u64 address)
{
    struct elf_span span = elf_file_span_at(tables->file->elf, address - tables->file->bias);

    return address && span.data && memchr(span.data, 0, MIN(span.size, MAX_KEY_SIZE))
               ? (const char *)span.data
               : NULL;
}

static void read_table(struct tables *tables, const char *kind, u64 entry)
{
    const struct memory *memory = tables->memory;
    bool has_fields = strcmp(kind, "Struct") == 0;
    u64 stride = exported(tables, kind, "EntryArrayStride");
    u64 type_at = exported(tables, kind, "EntryTypeNameOffset"),
        value_at = exported(tables, kind, has_fields ? "EntryOffsetOffset" : "EntrySizeOffset");
    u64 field_at = has_fields ? exported(tables, kind, "EntryFieldNameOffset") : 0,
        address_at = has_fields ? exported(tables, kind, "EntryAddressOffset") : 0;
    const char *type;

    for (int i = 0;
         i < MAX_ENTRIES && (type = text_at(tables, memory_word(memory, entry + type_at)));
         i++, entry += stride) {
        char key[2 * MAX_KEY_SIZE + 2];
        int length = snprintf(
            key, sizeof(key), "%s%s%s", type, has_fields ? "::" : "",
            has_fields ? text_at(tables, memory_word(memory, entry + field_at)) ?: "" : "");

        *(u64 *)table_put(&tables->values, key, length, NULL) =
            (has_fields ? memory_word(memory, entry + address_at) : 0)
                ?: memory_word(memory, entry + value_at);
    }
}

/* `names` has the alternatives of different versions, with spaces between. */
static u64 need(struct tables *tables, const char *names)
{
    for (size_t length; *names; names += length + (names[length] == ' ')) {
        const u64 *value = table_get(&tables->values, names, length = strcspn(names, " "));

        if (value)
            return *value;
    }
    tables->lacks_one = true;
    return 0;
}

static u64 word_of(struct tables *tables, u64 base, const char *names)
{
    return memory_word(tables->memory, base + need(tables, names));
}

/* 0 if there is no such flag. */
static u32 flag(struct tables *tables, const char *name, size_t size)
{
    u64 entry = word_of(tables, 0, "JVMFlag::flags"),
        count = word_of(tables, 0, "JVMFlag::numFlags");
    u64 stride = need(tables, "JVMFlag"), name_at = need(tables, "JVMFlag::_name");
    u32 value = 0;

    for (u64 i = 0; i < MIN(count, MAX_FLAGS); i++, entry += stride) {
        u64 name_address = memory_word(tables->memory, entry + name_at);

        /* The last entry has no name. */
        if (!name_address)
            break;
        if (strcmp(text_at(tables, name_address) ?: "", name) == 0) {
            memory_read(tables->memory, word_of(tables, entry, "JVMFlag::_addr"), &value, size);
            break;
        }
    }
    return value;
}

static struct hotspot_offsets read_walker_offsets(struct tables *tables, int version)
{
    return (struct hotspot_offsets){
        .block_size = need(tables, "HeapBlock"),
        .blob_name = need(tables, "CodeBlob::_name"),
        .blob_frame_size = need(tables, "CodeBlob::_frame_size"),
        .blob_frame_complete = need(tables, "CodeBlob::_frame_complete_offset"),
        .blob_code = need(tables, "CodeBlob::_code_begin CodeBlob::_code_offset"),
        .has_offsets = version >= 25,
        .compiled_method = need(tables, "CompiledMethod::_method nmethod::_method"),
        .compiled_id = need(tables, "nmethod::_compile_id"),
        .compiled_level = need(tables, "nmethod::_comp_level"),
        .compiled_entry =
            need(tables, "nmethod::_verified_entry_point nmethod::_verified_entry_offset"),
        .compiled_stubs = need(tables, "nmethod::_stub_offset"),
        .compiled_saved_pc = need(tables, "nmethod::_orig_pc_offset"),
        .compiled_handlers =
            {need(tables, "CompiledMethod::_deopt_handler_begin nmethod::_deopt_handler_offset"),
             need(tables,
                  "CompiledMethod::_deopt_mh_handler_begin nmethod::_deopt_mh_handler_offset")},
        .method_constants = need(tables, "Method::_constMethod"),
        .constants_pool = need(tables, "ConstMethod::_constants"),
        .constants_code_size = need(tables, "ConstMethod::_code_size"),
        .constants_size = need(tables, "ConstMethod"),
        .pool_class = need(tables, "ConstantPool::_pool_holder"),
        .class_name = need(tables, "Klass::_name"),
        .symbol_hash_shift = version < 17 ? 32 : 16,
    };
}

static struct hotspot_scopes read_scope_offsets(struct tables *tables, int version)
{
    return (struct hotspot_scopes){
        .positions = need(tables, "nmethod::_scopes_pcs_offset"),
        .positions_end = need(tables, "nmethod::_dependencies_offset nmethod::_scopes_data_offset"),
        .scopes = need(tables, "CompiledMethod::_scopes_data_begin nmethod::_scopes_data_offset"),
        .metadata = need(tables, "nmethod::_metadata_offset CodeBlob::_relocation_size"),
        .fixed_data = version >= 25 ? need(tables, "nmethod::_immutable_data") : 0,
        .changing_data = version >= 25 ? need(tables, "CodeBlob::_mutable_data") : 0,
        .excluded_bytes = version >= 21,
    };
}

/* Only the table for compilers that are written in Java has this field. It is not exported. */
static u16 find_guest_locals(struct tables *tables)
{
    static const char field[] = "JavaThread::_jvmci_reserved_oop0";

    read_table(tables, "Struct",
               variable_of(tables, "_ZN14JVMCIVMStructs21localHotSpotVMStructsE"));

    const u64 *offset = table_get(&tables->values, field, strlen(field));

    return offset ? *offset : 0;
}

static struct jvm read_offsets(struct tables *tables, int version)
{
    return (struct jvm){
        .walker = read_walker_offsets(tables, version),
        .loaders = need(tables, "ClassLoaderDataGraph::_head"),
        .threads = need(tables, "ThreadsSMRSupport::_java_thread_list Threads::_thread_list"),
        .class_spaces = {variable_of(tables,
                                     "_ZN9metaspace16MetaspaceContext20_class_space_contextE"),
                         variable_of(tables,
                                     "_ZN9metaspace16MetaspaceContext23_nonclass_space_contextE")},
        .deoptimizations = variable_of(tables, "_ZN14Deoptimization20_deoptimization_histE"),
        .version = version,
        .loader_next = need(tables, "ClassLoaderData::_next"),
        .loader_classes = need(tables, "ClassLoaderData::_klasses"),
        .class_next = need(tables, "Klass::_next_link"),
        .class_super = need(tables, "Klass::_super"),
        .class_layout = need(tables, "Klass::_layout_helper"),
        .class_mirror = need(tables, "Klass::_java_mirror"),
        .class_fields = need(tables, "InstanceKlass::_fields InstanceKlass::_fieldinfo_stream"),
        .class_field_count = version < 21 ? need(tables, "InstanceKlass::_java_fields_count") : 0,
        .class_pool = need(tables, "InstanceKlass::_constants"),
        .class_interfaces = need(tables, "InstanceKlass::_transitive_interfaces"),
        .class_methods = need(tables, "InstanceKlass::_methods"),
        .class_ancestors = need(tables, "Klass::_primary_supers[0]"),
        .pool_cache = need(tables, "ConstantPool::_cache"),
        .cache_constants = need(tables, "ConstantPoolCache::_resolved_references"),
        .pool_size = need(tables, "ConstantPool"),
        .source_file = need(
            tables, "ConstantPool::_source_file_name_index InstanceKlass::_source_file_name_index"),
        .symbol_length = need(tables, "Symbol::_length"),
        .symbol_text = need(tables, "Symbol::_body"),
        .constants_name = need(tables, "ConstMethod::_name_index"),
        .constants_flags = need(tables, "ConstMethod::_flags ConstMethod::_flags._flags"),
        .scopes = read_scope_offsets(tables, version),
        .compiled_data_size = need(tables, "CodeBlob::_mutable_data_size CodeBlob::_size"),
        .compiled_constants = need(tables, "nmethod::_oops_offset CodeBlob::_data_offset"),
        .list_length = version < 17 ? 0 : need(tables, "ThreadsList::_length"),
        .list_threads = version < 17 ? 0 : need(tables, "ThreadsList::_threads"),
        .thread_next = version < 17 ? need(tables, "JavaThread::_next") : 0,
        .thread_stack_top = need(tables, "JavaThread::_stack_base"),
        .thread_stack_size = need(tables, "JavaThread::_stack_size"),
        .thread_last_frame =
            need(tables, "JavaThread::_anchor") + need(tables, "JavaFrameAnchor::_last_Java_sp"),
        .thread_object = need(tables, "JavaThread::_threadObj"),
    };
}

static void read_spaces(struct tables *tables, struct jvm *jvm)
{
    u64 young = word_of(tables, 0, "ParallelScavengeHeap::_young_gen");

    jvm->spaces[0] = word_of(tables, young, "PSYoungGen::_eden_space");
    jvm->spaces[1] = word_of(tables, young, "PSYoungGen::_from_space");
    jvm->spaces[2] = word_of(tables, young, "PSYoungGen::_to_space");
    jvm->spaces[3] = word_of(tables, word_of(tables, 0, "ParallelScavengeHeap::_old_gen"),
                             "PSOldGen::_object_space");
    jvm->space_top = need(tables, "MutableSpace::_top");
    jvm->space_end = need(tables, "MutableSpace::_end ImmutableSpace::_end");
}

static void read_heap(struct tables *tables, struct jvm *jvm)
{
    struct java_objects *objects = &jvm->objects;
    struct java java = {jvm, tables->memory};
    u64 heap = word_of(tables, 0, "Universe::_collectedHeap"),
        reserved = heap + need(tables, "CollectedHeap::_reserved");
    u64 string = word_of(tables, 0, KNOWN_CLASS("String"));

    jvm->thread_name = java_field_offset(java, word_of(tables, 0, KNOWN_CLASS("Thread")), "name");
    jvm->heap_start = word_of(tables, reserved, "MemRegion::_start");
    jvm->heap_size = 8 * word_of(tables, reserved, "MemRegion::_word_size");
    jvm->collections = heap + need(tables, "CollectedHeap::_total_collections");
    jvm->is_collecting =
        heap + need(tables, "CollectedHeap::_is_gc_active CollectedHeap::_is_stw_gc_active");
    jvm->object_alignment = flag(tables, "ObjectAlignmentInBytes", sizeof(u32));
    *objects = (struct java_objects){
        .heap_start = jvm->heap_start,
        /* These collectors move objects while the program runs, so none can be read. */
        .heap_size =
            flag(tables, "UseZGC", 1) || flag(tables, "UseShenandoahGC", 1) ? 0 : jvm->heap_size,
        .reference_base = word_of(tables, 0, COMPRESSED_OBJECTS("base")),
        .class_base = word_of(tables, 0, COMPRESSED_CLASSES("base")),
        .reference_size = flag(tables, "UseCompressedOops", 1) ? 4 : 8,
        .reference_shift = word_of(tables, 0, COMPRESSED_OBJECTS("shift")),
        .class_size = flag(tables, "UseCompactObjectHeaders", 1)      ? 0
                      : flag(tables, "UseCompressedClassPointers", 1) ? 4
                                                                      : 8,
        .class_shift = word_of(tables, 0, COMPRESSED_CLASSES("shift")),
        .string_bytes = java_field_offset(java, string, "value"),
        .string_is_wide = java_field_offset(java, string, "coder"),
    };
    if (flag(tables, "UseParallelGC", 1))
        read_spaces(tables, jvm);
    objects->array_length = JAVA_OBJECT_CLASS + objects->class_size;

    /* Before 25 an array's items start at a word, and from then at their own size. */
    u8 end = objects->array_length + sizeof(u32), in_words = (end + 7) & -8;

    objects->byte_array_items = jvm->version < 25 ? in_words : end;
    objects->object_array_items =
        jvm->version < 25 || objects->reference_size == 8 ? in_words : end;
    tables->lacks_one |= !objects->string_bytes || !jvm->thread_name || !jvm->object_alignment;
}

static void read_code_cache(struct tables *tables, struct jvm *jvm, struct hotspot_config *config)
{
    u64 interpreter = word_of(tables, 0, "AbstractInterpreter::_code"),
        heaps = word_of(tables, 0, "CodeCache::_heaps");
    u32 count = word_of(tables, heaps, "GrowableArrayBase::_len GenericGrowableArray::_len");

    *config = (struct hotspot_config){
        .code_start = word_of(tables, 0, "CodeCache::_low_bound"),
        .interpreter_start = word_of(tables, interpreter, "StubQueue::_stub_buffer"),
        .interpreter_size = (u32)word_of(tables, interpreter, "StubQueue::_buffer_limit"),
        .call_stub_return = word_of(tables, 0, "StubRoutines::_call_stub_return_address"),
        .is_collecting = jvm->is_collecting,
    };
    config->code_size = word_of(tables, 0, "CodeCache::_high_bound") - config->code_start;
    for (size_t i = 0; i < MIN(count, HOTSPOT_MAX_CODE_HEAPS); i++) {
        u64 heap = memory_word(tables->memory,
                               word_of(tables, heaps, "GrowableArray<int>::_data") + 8 * i),
            space = heap + need(tables, "CodeHeap::_memory");

        config->heaps[i].start = word_of(tables, space, "VirtualSpace::_low_boundary");
        config->heaps[i].size =
            word_of(tables, space, "VirtualSpace::_high_boundary") - config->heaps[i].start;
        config->heaps[i].segments =
            word_of(tables, heap + need(tables, "CodeHeap::_segmap"), "VirtualSpace::_low");
        jvm->walker.segment_shift = word_of(tables, heap, "CodeHeap::_log2_segment_size");
    }
    config->offsets = jvm->walker;
    config->objects = jvm->objects;
    tables->lacks_one |= config->call_stub_return - config->code_start >= config->code_size;
}

static void read_stubs(struct tables *tables, struct jvm *jvm, struct hotspot_config *config)
{
    jvm->routines = jvm_find_routines(tables->memory, tables->file, config);
    if (jvm->version < 21)
        return;
    config->virtual_threads.current_object = need(tables, "JavaThread::_vthread");
    tables->lacks_one |=
        !jvm->routines || !jvm_describe_virtual_threads((struct java){jvm, tables->memory},
                                                        need(tables, KNOWN_CLASS("Object")),
                                                        &config->virtual_threads);
}

enum attach_result jvm_attach(struct runtime_instance *instance, const struct memory *memory,
                              const struct loaded_files *files, struct hotspot_config *config)
{
    struct memory cached = memory_cached(memory);
    struct tables tables = {&cached, &files->interpreters[0], .values = TABLE_OF(u64)};
    struct jvm *jvm = (struct jvm *)instance->notes;

    read_table(&tables, "Struct", exported(&tables, "Struct", "s"));
    read_table(&tables, "Type", exported(&tables, "Type", "s"));

    /* A second Java thread starts once the interpreter, the heap and the first classes are there.
     */
    bool has_started = (u32)word_of(&tables, 0, "Threads::_number_of_threads") > 1;

    if (has_started) {
        *jvm = read_offsets(&tables,
                            (int)word_of(&tables, 0, "Abstract_VM_Version::_vm_major_version"));
        read_heap(&tables, jvm);
        read_code_cache(&tables, jvm, config ?: &(struct hotspot_config){0});
        if (config)
            read_stubs(&tables, jvm, config);
        else
            jvm->thread_guest_locals = find_guest_locals(&tables);
    }
    table_free(&tables.values);
    page_cache_free(cached.cache);
    return !has_started                                      ? ATTACH_NOT_READY
           : tables.lacks_one || !jvm_is_known(jvm->version) ? ATTACH_MISMATCH
                                                             : ATTACH_DONE;
}
