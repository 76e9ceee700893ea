/* How a walker reads Java objects. */
#pragma once

#include "runtime/hotspot.h"
#include "walk/script.h"

SHARED_INLINE u64 follow(struct capture *capture, const struct java_objects *objects, u64 object,
                         u64 offset)
{
    return object ? java_decode_reference(objects, peek(capture, object + offset)) : 0;
}

SHARED_INLINE u64 item_at(struct capture *capture, const struct java_objects *objects, u64 array,
                          u64 index)
{
    return follow(capture, objects, array,
                  objects->object_array_items + index * objects->reference_size);
}

/* 0 for what the collector has left behind. */
SHARED_INLINE u64 class_of(struct capture *capture, const struct java_objects *objects, u64 object)
{
    u64 mark = peek(capture, object);

    return (mark & JAVA_MARK_MOVED) == JAVA_MARK_MOVED
               ? 0
               : java_decode_class(objects, mark, peek(capture, object + JAVA_OBJECT_CLASS));
}
