#include "run.h"

#include "api.h"
#include "base/shape.h"
#include "gpu_heap.h"
#include "run_options.h"
#include "session.h"
#include "ties.h"

#include <string.h>

enum {
    DEVICE_ALIGNMENT = 16
};

// Callers mostly keep the model's order, so the search starts at the name's own place.
static int find_port(const thimble_port *ports, int count, const char *name, size_t place) {
    int index = place < (size_t)count ? (int)place : 0;
    for (int tried = 0; tried < count; tried++, index = index + 1 < count ? index + 1 : 0) {
        if (strcmp(ports[index].name, name) == 0) {
            return index;
        }
    }
    return THIMBLE_UNKNOWN;
}

static int all_inputs(const RunLane *lane) {
    return lane->info->input_count + lane->info->optional_input_count;
}

static bool can_reach(const RunLane *lane, const OrtMemoryInfo *memory) {
    return memory->place != PLACE_DEVICE || memory->gpu == lane->gpu;
}

static bool is_aligned(const OrtValue *value) {
    bool is_on_device = value->memory.place == PLACE_DEVICE;
    size_t alignment = is_on_device ? DEVICE_ALIGNMENT : thimble_type_size(value->type);
    return ((uintptr_t)value->data & (alignment - 1)) == 0;
}

// ---- Inputs ----

static OrtStatus *set_input(RunLane *lane, int index) {
    LaneInput *input = &lane->inputs[index];
    if (!input->value && index < lane->info->input_count) {
        return REFUSE("input \"%s\" is missing", lane->info->inputs[index].name);
    }
    if (!input->value) {
        CALL(thimble_context_set_input(lane->context, index, NULL, &error));
        return NULL;
    }
    if (!can_reach(lane, &input->value->memory)) {
        PASS_ON(value_copy(input->value, &HOST_MEMORY, &input->staged));
        input->value = input->staged;
    }
    const OrtValue *value = input->value;
    thimble_tensor tensor;
    PASS_ON(value_view(value, &lane->info->inputs[index], &tensor));
    if (is_aligned(value)) {
        CALL(thimble_context_set_input(lane->context, index, &tensor, &error));
    } else {
        input->plane = (thimble_plane){value->data, 1, value->bytes, value->bytes};
        CALL(thimble_context_set_input_planes(lane->context, index, &tensor, &input->plane, 1,
                                              &error));
    }
    return NULL;
}

static OrtStatus *set_inputs(const OrtSession *session, RunLane *lane, const RunFeed *feed) {
    for (size_t i = 0; i < feed->count; i++) {
        const char *name = feed->names[i];
        int index = find_port(lane->info->inputs, all_inputs(lane), name, i);
        if (index >= 0) {
            lane->inputs[index].value = feed->values[i];
        } else if (!ports_find_input(&session->ports, name)) { // else the engine has it pinned
            CALL(thimble_engine_find_input(session->lanes.engine, name, &index, &error));
        }
    }
    for (int i = 0; i < all_inputs(lane); i++) {
        PASS_ON(set_input(lane, i));
    }
    return NULL;
}

// ---- Outputs ----

static bool overlap(const OrtValue *a, const OrtValue *b) {
    return a && b && (uintptr_t)a->data < (uintptr_t)b->data + b->bytes &&
           (uintptr_t)b->data < (uintptr_t)a->data + a->bytes;
}

// Programs bind one buffer as a state's input and output, which an engine does not allow.
static bool can_write_to(const RunLane *lane, int index, const thimble_shape *shape) {
    const OrtValue *given = lane->outputs[index].given;
    bool can = given && value_has_shape(given, shape) && is_aligned(given);
    for (int i = 0; can && i < all_inputs(lane); i++) {
        can = !overlap(given, lane->inputs[i].value);
    }
    for (int i = 0; can && i < index; i++) {
        can = !overlap(given, lane->outputs[i].given);
    }
    return can;
}

static void *provide_output(const thimble_output_request *request) {
    RunLane *lane = request->user;
    LaneOutput *output = &lane->outputs[request->output];
    if (can_write_to(lane, request->output, &request->shape)) {
        return output->given->data;
    }
    ReleaseValue(output->made);
    ReleaseStatus(output->failure);
    output->made = NULL;
    output->failure = value_create(output->memory, lane->info->outputs[request->output].type,
                                   &request->shape, &output->made);
    return output->made ? output->made->data : NULL;
}

// A GPU is quicker with the context's host buffers, which are pinned or shared, than with pageable
// ones. They also take what nobody asked for.
static OrtStatus *set_output(RunLane *lane, int index) {
    const OrtMemoryInfo *memory = lane->outputs[index].memory;
    if (memory && can_reach(lane, memory) && (lane->gpu < 0 || memory->place != PLACE_HOST)) {
        const thimble_output_allocator allocator = {
            provide_output, lane, memory->place == PLACE_DEVICE ? THIMBLE_DEVICE : THIMBLE_HOST};
        CALL(thimble_context_set_output_allocator(lane->context, index, &allocator, &error));
    } else {
        CALL(thimble_context_set_output(lane->context, index, NULL, 0, THIMBLE_HOST, &error));
    }
    return NULL;
}

static OrtStatus *set_outputs(const OrtSession *session, RunLane *lane, const RunRequest *request) {
    const thimble_engine_info *info = lane->info;
    for (size_t i = 0; i < request->output_count; i++) {
        const char *name = request->output_names[i];
        int index = find_port(info->outputs, info->output_count, name, i);
        if (index < 0) {
            CALL(thimble_engine_find_output(session->lanes.engine, name, &index, &error));
        }
        OrtValue *given = request->outputs[i];
        if (given && given->type != info->outputs[index].type) {
            return REFUSE("output \"%s\" is %s, but its value is %s", name,
                          thimble_type_name(info->outputs[index].type),
                          thimble_type_name(given->type));
        }
        LaneOutput *output = &lane->outputs[index];
        if (output->memory && (given || output->given)) {
            return REFUSE("output \"%s\" is asked for twice, so it cannot be given a value", name);
        }
        const OutputWish *wish = request->wishes ? &request->wishes[i] : NULL;
        const OrtMemoryInfo *memory = wish ? &wish->memory : &HOST_MEMORY;
        *output = (LaneOutput){given ? &given->memory : memory, given, wish && wish->may_replace};
    }
    for (int i = 0; i < info->output_count; i++) {
        PASS_ON(set_output(lane, i));
    }
    return NULL;
}

// Leaves the result in `given` if that stays, and otherwise in `made`.
static OrtStatus *finish_output(RunLane *lane, int index) {
    LaneOutput *output = &lane->outputs[index];
    thimble_tensor result;
    CALL(thimble_context_get_output(lane->context, index, &result, &error));
    if (output->given && !value_has_shape(output->given, &result.shape)) {
        if (!output->may_replace) {
            return REFUSE("output \"%s\" is %s, but its value has another shape",
                          lane->info->outputs[index].name, written_shape(&result.shape).text);
        }
        output->given = NULL;
    }
    if (!output->given && !output->made) {
        PASS_ON(value_create(output->memory, result.type, &result.shape, &output->made));
    } else if (!output->given) {
        // It was made for the bounds of sizes that come from data.
        output->made->rank = (size_t)result.shape.rank;
        memcpy(output->made->dims, result.shape.dims, output->made->rank * sizeof(int64_t));
        output->made->bytes =
            (size_t)shape_elements(&result.shape) * thimble_type_size(result.type);
    }
    const OrtValue *target = output->given ? output->given : output->made;
    return copy_bytes(target->data, &target->memory, result.data,
                      result.location == THIMBLE_DEVICE ? output->memory : &HOST_MEMORY,
                      target->bytes);
}

static OrtStatus *finish_outputs(RunLane *lane, const RunRequest *request) {
    const thimble_engine_info *info = lane->info;
    for (int i = 0; i < info->output_count; i++) {
        PASS_ON(lane->outputs[i].memory ? finish_output(lane, i) : NULL);
    }
    for (size_t i = 0; i < request->output_count; i++) {
        int index = find_port(info->outputs, info->output_count, request->output_names[i], i);
        if (!lane->outputs[index].given) {
            ReleaseValue(request->outputs[i]);
            request->outputs[i] = value_hold(lane->outputs[index].made);
        }
    }
    return NULL;
}

// ---- Running ----

static OrtStatus *terminated(void) {
    return STATUS(ORT_FAIL, "the run was stopped by the terminate flag of its options");
}

static bool goes_on(void *options) {
    return !is_terminated(options);
}

static bool goes_on_building(void *options, const char *stage, int64_t done, int64_t total) {
    (void)stage, (void)done, (void)total;
    return goes_on(options);
}

static OrtStatus *run_in(const OrtSession *session, RunLane *lane, const RunRequest *request) {
    PASS_ON(set_inputs(session, lane, &request->feed));
    PASS_ON(set_outputs(session, lane, request));
    void *stream = lane->gpu < 0 ? NULL : session->stream;
    const thimble_poll poll = {goes_on, (void *)request->options};
    thimble_error error;
    thimble_status status =
        thimble_context_run_polling(lane->context, stream, request->options ? &poll : NULL, &error);
    if (status == THIMBLE_OK && stream) {
        status = thimble_context_wait(lane->context, &error);
    }
    for (int i = 0; status != THIMBLE_OK && i < lane->info->output_count; i++) {
        OrtStatus *failure = lane->outputs[i].failure;
        lane->outputs[i].failure = NULL;
        PASS_ON(failure);
    }
    // The flag is seen only between steps, and may have been set in the last.
    if (status == THIMBLE_ERROR_CANCELLED || is_terminated(request->options)) {
        return terminated();
    }
    return status == THIMBLE_OK ? finish_outputs(lane, request) : status_of_error(&error);
}

static void clear_lane(RunLane *lane) {
    for (int i = 0; i < all_inputs(lane); i++) {
        ReleaseValue(lane->inputs[i].staged);
        lane->inputs[i] = (LaneInput){0};
    }
    for (int i = 0; i < lane->info->output_count; i++) {
        ReleaseValue(lane->outputs[i].made);
        ReleaseStatus(lane->outputs[i].failure);
        lane->outputs[i] = (LaneOutput){0};
    }
}

static OrtStatus *try_run(OrtSession *session, const RunRequest *request, thimble_progress progress,
                          bool *breaks_ties) {
    RunLane *lane = NULL;
    PASS_ON(lanes_take(&session->lanes, &request->feed, progress, &lane));
    OrtStatus *status = is_terminated(request->options) ? terminated() : NULL;
    status = status ? status : run_in(session, lane, request);
    *breaks_ties = status && GetErrorCode(status) == ORT_INVALID_ARGUMENT &&
                   model_is_at_hand(&session->lanes.loader.model) &&
                   ties_are_broken(lane->info, &request->feed);
    clear_lane(lane);
    if (asks_to_shrink(request->options)) {
        thimble_context_trim(lane->context);
    }
    lanes_give_back(&session->lanes, lane);
    return status;
}

static bool has_all(const char *const *names, const void *values, size_t count) {
    bool has = count == 0 || (names && values);
    for (size_t i = 0; has && i < count; i++) {
        has = names[i] != NULL;
    }
    return has;
}

OrtStatus *session_run(OrtSession *session, const RunRequest *request) {
    const RunFeed *feed = &request->feed;
    if (!session || !has_all(feed->names, feed->values, feed->count) ||
        !has_all(request->output_names, request->outputs, request->output_count)) {
        return REFUSE("a run's session, names and lists of values must not be NULL");
    }
    if (request->output_count == 0) {
        return REFUSE("a run must ask for at least one output");
    }
    if (is_terminated(request->options)) {
        return terminated();
    }
    const thimble_progress progress = {goes_on_building, (void *)request->options};
    bool breaks_ties = false;
    OrtStatus *status = try_run(session, request, progress, &breaks_ties);
    if (!breaks_ties) {
        return status;
    }
    ReleaseStatus(status);
    PASS_ON(lanes_untie(&session->lanes, feed, progress));
    return try_run(session, request, progress, &breaks_ties);
}

static OrtStatus *Run(OrtSession *session, const OrtRunOptions *options,
                      const char *const *input_names, const OrtValue *const *inputs,
                      size_t input_count, const char *const *output_names, size_t output_count,
                      OrtValue **outputs) {
    return session_run(
        session,
        &(RunRequest){
            options, {input_names, inputs, input_count}, output_names, output_count, outputs});
}

void give_run_calls(OrtApi *api) {
    GIVE(Run);
}
