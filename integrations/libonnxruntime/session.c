// Making a session, and asking about its model.
#include "session.h"

#include "allocator.h"
#include "api.h"
#include "gpu_heap.h"
#include "metadata.h"
#include "ties.h"
#include "type_info.h"

#include <stdlib.h>

// ---- Making ----

static bool goes_on_loading(void *options, const char *stage, int64_t done, int64_t total) {
    (void)stage, (void)done, (void)total;
    return !((const OrtSessionOptions *)options)->cancels_load;
}

static OrtStatus *hold_device(OrtSession *session) {
    const thimble_build_options *build = &session->lanes.loader.build;
    const thimble_engine *engine = session->lanes.engine;
    bool is_on_gpu =
        engine ? thimble_engine_get_info(engine)->device == THIMBLE_DEVICE_CUDA
               : build->device != THIMBLE_DEVICE_CPU &&
                     thimble_gpu_query(build->gpu, &(thimble_gpu_info){0}, NULL) == THIMBLE_OK;
    if (is_on_gpu) {
        PASS_ON(gpu_hold(build->gpu, NULL));
        session->memory = memory_at(PLACE_DEVICE, build->gpu);
    }
    return NULL;
}

static OrtStatus *open_session(OrtSession *session, const OrtEnv *env, const ModelSource *model,
                               const OrtSessionOptions *options) {
    EngineLoader *loader = &session->lanes.loader;
    session->log = client_log_inherit(&options->log, env);
    session->stream = options->stream;
    int threads = options->uses_global_threads ? env->threads : options->threads;
    PASS_ON(loader_configure(loader, options, threads, client_logger(&session->log)));
    note_idle_options(options, &loader->logger);
    if (options->cancels_load) {
        return STATUS(ORT_MODEL_LOAD_CANCELED, "the session's options cancel loading");
    }
    const char *folder =
        GetKeyValue(&options->entries, "session.model_external_initializers_file_folder_path");
    PASS_ON(model_open(&loader->model, model, folder, loader->logger));
    PASS_ON(metadata_read(loader->model.graph, &session->metadata));
    PASS_ON(ports_read(&session->ports, loader->model.graph, &options->axis_sizes));
    loader->ports = &session->ports;
    if (model->bytes) {
        ties_undo_within_inputs(&session->ports);
    }
    PASS_ON(loader_load(loader, (thimble_progress){goes_on_loading, (void *)options},
                        &session->lanes.engine));
    if (session->lanes.engine) {
        ports_complete(&session->ports, thimble_engine_get_info(session->lanes.engine));
    }
    PASS_ON(hold_device(session));
    return lanes_open(&session->lanes);
}

static void ReleaseSession(OrtSession *session) {
    if (!session) {
        return;
    }
    async_release(&session->queue);
    lanes_release(&session->lanes);
    if (session->memory.place == PLACE_DEVICE) {
        gpu_let_go(session->memory.gpu);
    }
    ports_release(&session->ports);
    ReleaseModelMetadata(session->metadata);
    free(session);
}

static OrtStatus *create(const OrtEnv *env, const ModelSource *model,
                         const OrtSessionOptions *options, OrtSession **result) {
    static const OrtSessionOptions DEFAULTS = {.log.level = -1};
    if (!env || !result || (!model->path && !model->bytes)) {
        return REFUSE("a session's environment, model and result must not be NULL");
    }
    OrtSession *session = *result = NULL;
    ALLOCATE(session, 0);
    session->memory = HOST_MEMORY;
    lanes_init(&session->lanes);
    async_init(&session->queue);
    OrtStatus *status = open_session(session, env, model, options ? options : &DEFAULTS);
    if (status) {
        ReleaseSession(session);
        return status;
    }
    *result = session;
    return NULL;
}

static OrtStatus *CreateSession(const OrtEnv *env, const char *path,
                                const OrtSessionOptions *options, OrtSession **session) {
    return create(env, &(ModelSource){path}, options, session);
}

static OrtStatus *CreateSessionFromArray(const OrtEnv *env, const void *bytes, size_t size,
                                         const OrtSessionOptions *options, OrtSession **session) {
    return create(env, &(ModelSource){NULL, bytes, size}, options, session);
}

// Sessions of one model map one file, so they share their weights without a container.
static OrtStatus *CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer **container) {
    static max_align_t nothing;
    *container = (OrtPrepackedWeightsContainer *)&nothing;
    return NULL;
}

static OrtStatus *CreateSessionWithPrepackedWeightsContainer(
    const OrtEnv *env, const char *path, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *container, OrtSession **session) {
    (void)container;
    return CreateSession(env, path, options, session);
}

static OrtStatus *CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv *env, const void *bytes, size_t size, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *container, OrtSession **session) {
    (void)container;
    return CreateSessionFromArray(env, bytes, size, options, session);
}

// ---- Asking ----

static OrtStatus *check_index(const ListedPorts *ports, size_t index) {
    return index < (size_t)ports->count
               ? NULL
               : REFUSE("index %zu is out of range, since there are %d", index, ports->count);
}

#define DEFINE_LIST(Kind, list)                                                                    \
    static OrtStatus *SessionGet##Kind##Count(const OrtSession *session, size_t *count) {          \
        NEED(session);                                                                             \
        *count = (size_t)session->ports.list.count;                                                \
        return NULL;                                                                               \
    }                                                                                              \
    static OrtStatus *SessionGet##Kind##Name(const OrtSession *session, size_t index,              \
                                             OrtAllocator *allocator, char **name) {               \
        NEED(session);                                                                             \
        PASS_ON(check_index(&session->ports.list, index));                                         \
        return hand_out_text(allocator, session->ports.list.items[index].port.name, name);         \
    }                                                                                              \
    static OrtStatus *SessionGet##Kind##TypeInfo(const OrtSession *session, size_t index,          \
                                                 OrtTypeInfo **info) {                             \
        NEED(session);                                                                             \
        PASS_ON(check_index(&session->ports.list, index));                                         \
        const ListedPort *item = &session->ports.list.items[index];                                \
        return type_info_of_port(&item->port, item->is_optional, info);                            \
    }
#define GIVE_LIST(Kind)                                                                            \
    GIVE(SessionGet##Kind##Count);                                                                 \
    GIVE(SessionGet##Kind##Name);                                                                  \
    GIVE(SessionGet##Kind##TypeInfo)

DEFINE_LIST(Input, inputs)
DEFINE_LIST(Output, outputs)
DEFINE_LIST(OverridableInitializer, defaults)

static OrtStatus *list_memory(const OrtSession *session, const ListedPorts *ports,
                              const OrtMemoryInfo **memories, size_t count) {
    if (count != (size_t)ports->count) {
        return REFUSE("there are %d to describe, not %zu", ports->count, count);
    }
    for (size_t i = 0; i < count; i++) {
        memories[i] = &session->memory;
    }
    return NULL;
}

static OrtStatus *SessionGetMemoryInfoForInputs(const OrtSession *session,
                                                const OrtMemoryInfo **memories, size_t count) {
    return list_memory(session, &session->ports.inputs, memories, count);
}

static OrtStatus *SessionGetMemoryInfoForOutputs(const OrtSession *session,
                                                 const OrtMemoryInfo **memories, size_t count) {
    return list_memory(session, &session->ports.outputs, memories, count);
}

static OrtStatus *SessionGetModelMetadata(const OrtSession *session, OrtModelMetadata **metadata) {
    NEED(session);
    *metadata = metadata_hold(session->metadata);
    return NULL;
}

static OrtStatus *CreateAllocator(const OrtSession *session, const OrtMemoryInfo *memory,
                                  OrtAllocator **allocator) {
    NEED(session);
    NEED(memory);
    if (memory->place != PLACE_HOST && session->memory.place == PLACE_HOST) {
        return REFUSE("a session on the CPU has no allocator for %s memory", memory->name);
    }
    return allocator_of(memory, allocator);
}

// As ONNX Runtime answers when it has written no profile.
static OrtStatus *SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **path) {
    (void)session;
    return hand_out_text(allocator, "", path);
}

static OrtStatus *SessionGetProfilingStartTimeNs(const OrtSession *session, uint64_t *time) {
    (void)session;
    *time = 0;
    return NULL;
}

void give_session_calls(OrtApi *api) {
    GIVE(CreateSession);
    GIVE(CreateSessionFromArray);
    GIVE(CreatePrepackedWeightsContainer);
    GIVE(CreateSessionWithPrepackedWeightsContainer);
    GIVE(CreateSessionFromArrayWithPrepackedWeightsContainer);
    GIVE(ReleaseSession);
    GIVE_LIST(Input);
    GIVE_LIST(Output);
    GIVE_LIST(OverridableInitializer);
    GIVE(SessionGetMemoryInfoForInputs);
    GIVE(SessionGetMemoryInfoForOutputs);
    GIVE(SessionGetModelMetadata);
    GIVE(CreateAllocator);
    GIVE(SessionEndProfiling);
    GIVE(SessionGetProfilingStartTimeNs);
    ACCEPT(ReleasePrepackedWeightsContainer);
    ACCEPT(SetEpDynamicOptions);
}
