// A map from expressions to small values, for the walks that visit each part once.
#ifndef THIMBLE_BUILDER_IR_EXPR_MAP_H
#define THIMBLE_BUILDER_IR_EXPR_MAP_H

#include "builder/ir/expr.h"

enum {
    EXPR_MAP_INLINE_ENTRIES = 128
};

typedef struct ExprMapEntry {
    const Expr *key;
    union {
        const Expr *expr;
        const char *text;
        void *pointer;
        Value value;
    };
} ExprMapEntry;

// A zeroed map is empty. It takes nothing from the arena until it outgrows its own entries.
typedef struct ExprMap {
    int count;
    int capacity;
    ExprMapEntry *grown;
    ExprMapEntry own[EXPR_MAP_INLINE_ENTRIES];
} ExprMap;

// Returns NULL if the key is absent.
ExprMapEntry *expr_map_find(ExprMap *map, const Expr *key);
// The key's entry, made if need be. It is valid until the next is made.
ExprMapEntry *expr_map_put(ExprMap *map, const Expr *key);

#endif
