#include "lanes.h"

#include "ties.h"

#include <stdlib.h>

enum {
    FEWEST_LANES = 2
};

static void lane_destroy(RunLane *lane) {
    if (lane) {
        thimble_context_destroy(lane->context);
        free(lane->inputs);
        free(lane->outputs);
        free(lane);
    }
}

static OrtStatus *lane_fill(const RunLanes *lanes, RunLane *lane) {
    const thimble_engine_info *info = lane->info = thimble_engine_get_info(lanes->engine);
    lane->gpu = info->device == THIMBLE_DEVICE_CUDA ? lanes->loader.build.gpu : THIMBLE_UNKNOWN;
    ALLOCATE(lane->inputs, info->input_count + info->optional_input_count);
    ALLOCATE(lane->outputs, info->output_count);
    const thimble_context_options options = {lanes->loader.build.threads};
    CALL(thimble_context_create(lanes->engine, &options, &lane->context, &error));
    return NULL;
}

static OrtStatus *lane_create(const RunLanes *lanes, RunLane **lane) {
    ALLOCATE(*lane, 0);
    OrtStatus *status = lane_fill(lanes, *lane);
    if (status) {
        lane_destroy(*lane);
        *lane = NULL;
    }
    return status;
}

void lanes_init(RunLanes *lanes) {
    *lanes = (RunLanes){.limit = 1};
    monitor_init(&lanes->monitor);
}

// A budget or a cap is for one context. More runs than cores would only take more memory.
OrtStatus *lanes_open(RunLanes *lanes) {
    if (!lanes->engine) {
        return NULL;
    }
    if (!lanes->loader.build.budget && !lanes->loader.pool) {
        int cores = usable_core_count();
        lanes->limit = cores > FEWEST_LANES ? cores : FEWEST_LANES;
    }
    PASS_ON(lane_create(lanes, &lanes->idle));
    lanes->count = 1;
    return NULL;
}

static void destroy_idle_lanes(RunLanes *lanes) {
    while (lanes->idle) {
        RunLane *lane = lanes->idle;
        lanes->idle = lane->next;
        lanes->count--;
        lane_destroy(lane);
    }
}

void lanes_release(RunLanes *lanes) {
    destroy_idle_lanes(lanes);
    thimble_engine_destroy(lanes->engine);
    loader_release(&lanes->loader);
    monitor_destroy(&lanes->monitor);
}

// The caller has the only lane, or the right to make it.
static OrtStatus *suit_engine(RunLanes *lanes, const RunFeed *feed, thimble_progress progress,
                              RunLane **lane) {
    bool fits = false;
    PASS_ON(lanes->engine ? loader_fits(&lanes->loader, feed, &fits) : NULL);
    if (fits) {
        return NULL;
    }
    lane_destroy(*lane);
    *lane = NULL;
    thimble_engine_destroy(lanes->engine);
    lanes->engine = NULL;
    return loader_load_for(&lanes->loader, feed, progress, &lanes->engine);
}

OrtStatus *lanes_take(RunLanes *lanes, const RunFeed *feed, thimble_progress progress,
                      RunLane **lane) {
    monitor_lock(&lanes->monitor);
    while (lanes->is_closed || (!lanes->idle && lanes->count == lanes->limit)) {
        monitor_wait(&lanes->monitor);
    }
    *lane = lanes->idle;
    if (*lane) {
        lanes->idle = (*lane)->next;
    } else {
        lanes->count++;
    }
    monitor_unlock(&lanes->monitor);
    OrtStatus *status =
        lanes->loader.waits_for_inputs ? suit_engine(lanes, feed, progress, lane) : NULL;
    status = status || *lane ? status : lane_create(lanes, lane);
    if (status) {
        lanes_give_back(lanes, *lane);
    }
    return status;
}

// NULL gives back the right to make one.
void lanes_give_back(RunLanes *lanes, RunLane *lane) {
    monitor_lock(&lanes->monitor);
    if (lane) {
        lane->next = lanes->idle;
        lanes->idle = lane;
    } else {
        lanes->count--;
    }
    monitor_wake_all(&lanes->monitor);
    monitor_unlock(&lanes->monitor);
}

// The old engine serves on if no new one can be had.
static OrtStatus *replace_engine(RunLanes *lanes, const RunFeed *feed, thimble_progress progress) {
    thimble_engine *engine = NULL;
    ties_undo(lanes->loader.ports, feed);
    PASS_ON(loader_reload(&lanes->loader, progress, &engine));
    thimble_engine_destroy(lanes->engine);
    lanes->engine = engine;
    return NULL;
}

OrtStatus *lanes_untie(RunLanes *lanes, const RunFeed *feed, thimble_progress progress) {
    monitor_lock(&lanes->monitor);
    while (lanes->is_closed) {
        monitor_wait(&lanes->monitor);
    }
    lanes->is_closed = true;
    for (destroy_idle_lanes(lanes); lanes->count > 0; destroy_idle_lanes(lanes)) {
        monitor_wait(&lanes->monitor);
    }
    // Another run may have done it meanwhile.
    bool is_needed = lanes->engine && ties_are_broken(thimble_engine_get_info(lanes->engine), feed);
    OrtStatus *status = is_needed ? replace_engine(lanes, feed, progress) : NULL;
    lanes->is_closed = false;
    monitor_wake_all(&lanes->monitor);
    monitor_unlock(&lanes->monitor);
    return status;
}
