#include "builder/ir/expr_map.h"

#include "builder/ir/graph.h"

static ExprMapEntry *slot_for(ExprMap *map, const Expr *key) {
    ExprMapEntry *entries = map->grown ? map->grown : map->own;
    uint32_t mask = (uint32_t)(map->grown ? map->capacity : EXPR_MAP_INLINE_ENTRIES) - 1;
    uint32_t at = ((uint32_t)key->id * 2654435761U >> 8) & mask;
    while (entries[at].key && entries[at].key != key) {
        at = (at + 1) & mask;
    }
    return &entries[at];
}

ExprMapEntry *expr_map_find(ExprMap *map, const Expr *key) {
    ExprMapEntry *entry = slot_for(map, key);
    return entry->key ? entry : NULL;
}

ExprMapEntry *expr_map_put(ExprMap *map, const Expr *key) {
    int capacity = map->grown ? map->capacity : EXPR_MAP_INLINE_ENTRIES;
    if (4 * map->count >= 3 * capacity) {
        const ExprMapEntry *old = map->grown ? map->grown : map->own;
        map->capacity = 4 * capacity;
        map->grown = WORK_NEW(key->graph->work, ExprMapEntry, (size_t)map->capacity);
        for (int i = 0; i < capacity; i++) {
            if (old[i].key) {
                *slot_for(map, old[i].key) = old[i];
            }
        }
    }
    ExprMapEntry *entry = slot_for(map, key);
    map->count += !entry->key;
    entry->key = key;
    return entry;
}
