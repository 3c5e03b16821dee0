// The entry point, and the table of functions, in which no slot is null.
#include "api.h"

// Some bindings refuse a library that is older than their headers.
#define NEWEST_TESTED_RELEASE "1.32.0"

enum {
    // Bindings copy as many slots as their own release has.
    LATER_SLOTS = 512,
    SIDE_TABLE_SLOTS = 256
};

static struct {
    OrtApi api;
    AnyFunction later[LATER_SLOTS];
} table;

OrtStatus *do_nothing(void) {
    return NULL;
}

static OrtStatus *lacks(const char *name) {
    return STATUS(ORT_NOT_IMPLEMENTED, "Thimble's libonnxruntime does not have %s", name);
}

#define DEFINE_LACKING(name)                                                                       \
    static OrtStatus *lacks_##name(void) {                                                         \
        return lacks(#name);                                                                       \
    }
#define SKIP(name)
FOR_EACH_SLOT(DEFINE_LACKING, SKIP)

static OrtStatus *lacks_later_function(void) {
    return lacks("the functions that came after ONNX Runtime 1.29");
}

static void fill(AnyFunction *slots, size_t count, OrtStatus *function(void)) {
    for (size_t i = 0; i < count; i++) {
        slots[i] = (AnyFunction)function;
    }
}

// The C# binding reads these tables when it starts, so they must be there.
#define DEFINE_SIDE_TABLE(name)                                                                    \
    static AnyFunction name##_slots[SIDE_TABLE_SLOTS];                                             \
    static OrtStatus *lacks_##name(void) {                                                         \
        return lacks("the functions of Ort" #name);                                                \
    }                                                                                              \
    static const void *Get##name(void) {                                                           \
        return name##_slots;                                                                       \
    }
#define GIVE_SIDE_TABLE(name)                                                                      \
    fill(name##_slots, SIDE_TABLE_SLOTS, lacks_##name);                                            \
    GIVE(Get##name)

DEFINE_SIDE_TABLE(CompileApi)
DEFINE_SIDE_TABLE(EpApi)
DEFINE_SIDE_TABLE(InteropApi)
DEFINE_SIDE_TABLE(ModelEditorApi)

static const char *GetBuildInfoString(void) {
    return "Thimble " THIMBLE_VERSION ", in place of ONNX Runtime";
}

// What returns no status gives NULL or 0, and only ever gets handles that cannot be made.
#define GIVE_LACKING(name) api->name = (AnyFunction)lacks_##name;
#define GIVE_NOTHING(name) ACCEPT(name);

static void fill_table(OrtApi *api) {
    FOR_EACH_SLOT(GIVE_LACKING, GIVE_NOTHING)
    fill(table.later, LATER_SLOTS, lacks_later_function);
    GIVE_SIDE_TABLE(CompileApi);
    GIVE_SIDE_TABLE(EpApi);
    GIVE_SIDE_TABLE(InteropApi);
    GIVE_SIDE_TABLE(ModelEditorApi);
    GIVE(GetBuildInfoString);
    give_allocator_calls(api);
    give_async_calls(api);
    give_binding_calls(api);
    give_device_calls(api);
    give_environment_calls(api);
    give_memory_info_calls(api);
    give_metadata_calls(api);
    give_pair_calls(api);
    give_provider_calls(api);
    give_run_calls(api);
    give_run_option_calls(api);
    give_session_calls(api);
    give_session_option_calls(api);
    give_status_calls(api);
    give_type_info_calls(api);
    give_value_calls(api);
}

static const OrtApi *GetApi(uint32_t version) {
    static Monitor once = MONITOR_INITIALIZER;
    monitor_lock(&once);
    if (!table.api.Run) {
        fill_table(&table.api);
    }
    monitor_unlock(&once);
    return version > 0 ? &table.api : NULL;
}

static const char *GetVersionString(void) {
    return NEWEST_TESTED_RELEASE;
}

THIMBLE_API const OrtApiBase *OrtGetApiBase(void) {
    static const OrtApiBase base = {GetApi, GetVersionString};
    return &base;
}
