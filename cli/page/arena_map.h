// An engine's steps and the buffers of its arena, at one set of shapes.
#ifndef THIMBLE_CLI_PAGE_ARENA_MAP_H
#define THIMBLE_CLI_PAGE_ARENA_MAP_H

#include "base/status.h"

// The strings belong to the engine. A zeroed ArenaMap is empty.
typedef struct ArenaMap {
    thimble_memory memory;
    int step_count;
    thimble_step_info *steps;
    int buffer_count;
    thimble_buffer_info *buffers;
    int peak_step; // the first with the most live bytes
} ArenaMap;

// Release the map even after a failure.
thimble_status arena_map_read(ArenaMap *map, const thimble_engine *engine,
                              const thimble_usage *usage, thimble_error *error);
void arena_map_release(ArenaMap *map);

bool buffer_is_live(const thimble_buffer_info *buffer, int step);

#endif
