#include "page/arena_map.h"

#include <stdlib.h>

// Both only count until there is room.
static void add_step(void *user, const thimble_step_info *step) {
    ArenaMap *map = user;
    if (map->steps) {
        map->steps[map->step_count] = *step;
        if (step->live_bytes > map->steps[map->peak_step].live_bytes) {
            map->peak_step = map->step_count;
        }
    }
    map->step_count++;
}

static void add_buffer(void *user, const thimble_buffer_info *buffer) {
    ArenaMap *map = user;
    if (map->buffers) {
        map->buffers[map->buffer_count] = *buffer;
    }
    map->buffer_count++;
}

thimble_status arena_map_read(ArenaMap *map, const thimble_engine *engine,
                              const thimble_usage *usage, thimble_error *error) {
    *map = (ArenaMap){0};
    const thimble_prediction_details details = {
        .visit_step = add_step, .visit_buffer = add_buffer, .user = map};
    TRY(thimble_engine_predict(engine, usage, &map->memory, &details, error));
    map->steps = calloc((size_t)map->step_count + 1, sizeof *map->steps);
    map->buffers = calloc((size_t)map->buffer_count + 1, sizeof *map->buffers);
    if (!map->steps || !map->buffers) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    map->step_count = 0;
    map->buffer_count = 0;
    return thimble_engine_predict(engine, usage, &map->memory, &details, error);
}

void arena_map_release(ArenaMap *map) {
    free(map->steps);
    free(map->buffers);
}

bool buffer_is_live(const thimble_buffer_info *buffer, int step) {
    return buffer->first_step <= step && step <= buffer->last_step;
}
