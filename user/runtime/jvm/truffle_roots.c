/* Names the function of any Truffle language, from the root node that its call target has. */
#include "runtime/jvm/truffle.h"

#include "base/text.h"

#define MAX_TEXT_LENGTH 1024
#define MAX_TREE_DEPTH 1024
#define WIDEST_STRIDE 2

#define RUNTIME_PACKAGE "org.graalvm.compiler.truffle.runtime."

/* A language's interpreter is made of nodes, whatever its package. */
enum function_role truffle_role_of(struct java java, u64 class, const char *name)
{
    if (text_ends_with(name, ".runtime.OptimizedCallTarget.executeRootNode"))
        return ROLE_CALLS_GUEST;
    return text_starts_with(name, RUNTIME_PACKAGE) ||
                   text_starts_with(name, "com.oracle.truffle.api.") ||
                   text_starts_with(name, "com.oracle.truffle.runtime.") ||
                   text_starts_with(name, "com.oracle.truffle.polyglot.") ||
                   text_starts_with(name, "com.oracle.truffle.host.") ||
                   text_starts_with(name, "com.oracle.graal.python.nodes.") ||
                   java_class_is(
                       java,
                       memory_word(java.memory, class + java.jvm->class_ancestors + sizeof(u64)),
                       "com.oracle.truffle.api.nodes.Node")
               ? ROLE_INTERPRETER
               : ROLE_PLAIN;
}

bool truffle_read_text(struct java java, u64 object, struct buffer *to)
{
    u64 class = java_class_of(java, object);

    if (java_class_is(java, class, "java.lang.String"))
        return java_read_string(java, object, to);

    u64 data =
        java_class_is(java, class, "*.TruffleString") ? java_follow(java, object, "data") : 0;
    u8 stride = java_number(java, object, "stride");
    u32 length = java_number(java, object, "length");
    SCOPED struct buffer bytes = {0};

    /* It may also be in native memory, or not yet be put together. */
    if (!java_class_is(java, java_class_of(java, data), "\\[B") || stride > WIDEST_STRIDE ||
        !memory_append(java.memory,
                       data + java.jvm->objects.byte_array_items +
                           java_number(java, object, "offset"),
                       MIN(length, MAX_TEXT_LENGTH) << stride, &bytes))
        return false;
    text_add_units(to, bytes.data, bytes.size, 1 << stride);
    if (length > MAX_TEXT_LENGTH)
        buffer_add_text(to, "…");
    return true;
}

void truffle_read_source(struct java java, u64 source, struct buffer *to)
{
    u64 key = java_follow(java, source, "key");

    truffle_read_text(java, java_follow(java, key, "path") ?: java_follow(java, key, "name"), to);
}

/* Languages give these by methods, but most keep them in fields of these names. */
static void read_any_root(struct java java, u64 root, struct script_function *function)
{
    u64 section = java_follow(java, root, "sourceSection"), class = java_class_of(java, root);

    function->is_internal = java_class_is(java, class, "com.oracle.truffle.@(polyglot|host).*");
    truffle_read_source(java, java_follow(java, section ?: root, "source"), &function->file);
    truffle_read_text(java, java_follow(java, root, "name"), &function->name);
    if (!function->name.size)
        java_name_by_class(java, class, function);
}

/* A hot loop is compiled as a function of its own, and stays in the tree of the one that has it. */
static u64 root_of_loop(struct java java, u64 node)
{
    u32 parent = java_field_offset(java, java_class_of(java, node), "parent");

    for (int depth = 0; parent && depth < MAX_TREE_DEPTH && java_reference_at(java, node + parent);
         depth++)
        node = java_reference_at(java, node + parent);
    return node;
}

void truffle_read_target(struct java java, u64 target, struct script_function *function)
{
    u64 root = java_class_is(java, java_class_of(java, target), "*.HotSpotOptimizedCallTarget")
                   ? java_follow(java, target, "rootNode")
                   : 0;
    bool is_loop = java_class_is(java, java_class_of(java, root), "*.runtime.*OSRRootNode");

    function->role = is_loop ? ROLE_GUEST_LOOP : ROLE_GUEST;
    if (is_loop)
        root = root_of_loop(java, java_follow(java, root, "loopNode"));
    if (root && !graalpy_read_root(java, root, function))
        read_any_root(java, root, function);
}
