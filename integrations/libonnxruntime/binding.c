// I/O binding: a run's values, named once, and outputs that stay on the device.
#include "allocator.h"
#include "api.h"
#include "run.h"
#include "session.h"

#include <stdlib.h>
#include <string.h>

// In the order of their first binding. Each array has room for all of the model's.
typedef struct BoundValues {
    const char **names; // the session's own strings
    OrtValue **values;
    size_t count;
} BoundValues;

struct OrtIoBinding {
    const OrtSession *session;
    BoundValues inputs;
    BoundValues outputs;
    OutputWish *wishes;
};

static void unbind_all(BoundValues *bound) {
    while (bound->count > 0) {
        ReleaseValue(bound->values[--bound->count]);
    }
}

static void ClearBoundInputs(OrtIoBinding *binding) {
    unbind_all(&binding->inputs);
}

static void ClearBoundOutputs(OrtIoBinding *binding) {
    unbind_all(&binding->outputs);
}

static void ReleaseIoBinding(OrtIoBinding *binding) {
    if (binding) {
        ClearBoundInputs(binding);
        ClearBoundOutputs(binding);
        free(binding->inputs.names);
        free(binding->inputs.values);
        free(binding->outputs.names);
        free(binding->outputs.values);
        free(binding->wishes);
        free(binding);
    }
}

static OrtStatus *make_room(OrtIoBinding *binding, const ModelPorts *ports) {
    ALLOCATE(binding->inputs.names, ports_input_count(ports));
    ALLOCATE(binding->inputs.values, ports_input_count(ports));
    ALLOCATE(binding->outputs.names, ports->outputs.count);
    ALLOCATE(binding->outputs.values, ports->outputs.count);
    ALLOCATE(binding->wishes, ports->outputs.count);
    return NULL;
}

static OrtStatus *CreateIoBinding(OrtSession *session, OrtIoBinding **result) {
    NEED(session);
    OrtIoBinding *binding = NULL;
    ALLOCATE(binding, 0);
    binding->session = session;
    OrtStatus *status = make_room(binding, &session->ports);
    if (status) {
        ReleaseIoBinding(binding);
    }
    *result = status ? NULL : binding;
    return status;
}

// Takes over a hold of `value`, and returns its place.
static size_t bind_value(BoundValues *bound, const ListedPort *port, OrtValue *value) {
    size_t place = 0;
    while (place < bound->count && bound->names[place] != port->port.name) {
        place++;
    }
    if (place < bound->count) {
        ReleaseValue(bound->values[place]);
    } else {
        bound->names[bound->count++] = port->port.name;
    }
    bound->values[place] = value;
    return place;
}

// As in ONNX Runtime, a GPU's session takes a host value as it is now, so its buffer may be freed.
static OrtStatus *BindInput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    NEED(name);
    NEED(value);
    const OrtSession *session = binding->session;
    const ListedPort *port = ports_find_input(&session->ports, name);
    if (!port) {
        return REFUSE("the model has no input \"%s\" to bind", name);
    }
    OrtValue *copy = NULL;
    if (session->memory.place == PLACE_DEVICE && value->memory.place != PLACE_DEVICE) {
        PASS_ON(value_copy(value, &session->memory, &copy));
    }
    bind_value(&binding->inputs, port, copy ? copy : value_hold(value));
    return NULL;
}

static OrtStatus *bind_output(OrtIoBinding *binding, const char *name, const OrtValue *value,
                              const OrtMemoryInfo *memory) {
    NEED(name);
    const ListedPort *port = ports_find(&binding->session->ports.outputs, name);
    if (!port) {
        return REFUSE("the model has no output \"%s\" to bind", name);
    }
    size_t place = bind_value(&binding->outputs, port, value ? value_hold(value) : NULL);
    binding->wishes[place] = (OutputWish){*memory, .may_replace = !value};
    return NULL;
}

static OrtStatus *BindOutput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    NEED(value);
    return bind_output(binding, name, value, &value->memory);
}

static OrtStatus *BindOutputToDevice(OrtIoBinding *binding, const char *name,
                                     const OrtMemoryInfo *memory) {
    NEED(memory);
    return bind_output(binding, name, NULL, memory);
}

static OrtStatus *RunWithBinding(OrtSession *session, const OrtRunOptions *options,
                                 const OrtIoBinding *binding) {
    NEED(binding);
    const BoundValues *inputs = &binding->inputs;
    const BoundValues *outputs = &binding->outputs;
    const RunFeed feed = {inputs->names, (const OrtValue *const *)inputs->values, inputs->count};
    return session_run(session, &(RunRequest){options, feed, outputs->names, outputs->count,
                                              outputs->values, binding->wishes});
}

// The names come end to end, with no terminators.
static OrtStatus *GetBoundOutputNames(const OrtIoBinding *binding, OrtAllocator *allocator,
                                      char **text, size_t **lengths, size_t *count) {
    const BoundValues *outputs = &binding->outputs;
    *text = NULL;
    *lengths = NULL;
    *count = 0;
    if (outputs->count == 0) {
        return NULL;
    }
    size_t total = 1;
    for (size_t i = 0; i < outputs->count; i++) {
        total += strlen(outputs->names[i]);
    }
    void *letters = NULL;
    void *numbers = NULL;
    PASS_ON(AllocatorAlloc(allocator, total, &letters));
    OrtStatus *status = AllocatorAlloc(allocator, outputs->count * sizeof(size_t), &numbers);
    if (status) {
        allocator->Free(allocator, letters);
        return status;
    }
    *lengths = numbers;
    for (char *end = *text = letters; *count < outputs->count; ++*count) {
        size_t length = (*lengths)[*count] = strlen(outputs->names[*count]);
        end = (char *)memcpy(end, outputs->names[*count], length + 1) + length;
    }
    return NULL;
}

// One that no run has made yet is NULL, for which HasValue says no.
static OrtStatus *GetBoundOutputValues(const OrtIoBinding *binding, OrtAllocator *allocator,
                                       OrtValue ***values, size_t *count) {
    const BoundValues *outputs = &binding->outputs;
    void *memory = NULL;
    if (outputs->count > 0) {
        PASS_ON(AllocatorAlloc(allocator, outputs->count * sizeof(OrtValue *), &memory));
    }
    *values = memory;
    for (*count = 0; *count < outputs->count; ++*count) {
        const OrtValue *value = outputs->values[*count];
        (*values)[*count] = value ? value_hold(value) : NULL;
    }
    return NULL;
}

void give_binding_calls(OrtApi *api) {
    GIVE(CreateIoBinding);
    GIVE(ReleaseIoBinding);
    GIVE(BindInput);
    GIVE(BindOutput);
    GIVE(BindOutputToDevice);
    GIVE(RunWithBinding);
    GIVE(GetBoundOutputNames);
    GIVE(GetBoundOutputValues);
    GIVE(ClearBoundInputs);
    GIVE(ClearBoundOutputs);
    // Copies and runs are complete when they return.
    ACCEPT(SynchronizeBoundInputs);
    ACCEPT(SynchronizeBoundOutputs);
}
