/* Loops over GLib's arrays, which must not grow meanwhile. */
#pragma once

#include <glib.h>

// NOLINTBEGIN(bugprone-macro-parentheses): `Type` and `item` are declared, not evaluated.
/* Over a GPtrArray. */
#define FOR_EACH(Type, item, array)                                                                \
    for (Type * item, **item##_at = (Type **)(array)->pdata;                                       \
         item##_at && item##_at < (Type **)(array)->pdata + (array)->len && (item = *item##_at);   \
         item##_at++)
/* Over a GArray, which may be NULL. */
#define FOR_EACH_VALUE(Type, item, array)                                                          \
    for (Type *item = (array) ? (Type *)(void *)(array)->data : nullptr;                           \
         item && item < (Type *)(void *)(array)->data + (array)->len; item++)
// NOLINTEND(bugprone-macro-parentheses)
