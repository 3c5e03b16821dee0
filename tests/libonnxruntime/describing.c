// What a session, a value and options say about themselves.
#include "support.h"

#include <inttypes.h>

static void print_text(const char *label, char *text) {
    printf("%s: %s\n", label, text ? text : "(none)");
    MUST(AllocatorFree(host, text));
}

static void print_type(OrtTypeInfo *type) {
    ONNXType kind = 0;
    MUST(GetOnnxTypeFromTypeInfo(type, &kind));
    printf("  kind %d", (int)kind);
    if (kind == ONNX_TYPE_OPTIONAL) {
        const OrtOptionalTypeInfo *optional = NULL;
        OrtTypeInfo *contained = NULL;
        MUST(CastTypeInfoToOptionalTypeInfo(type, &optional));
        MUST(GetOptionalContainedTypeInfo(optional, &contained));
        print_type(contained);
        ort->ReleaseTypeInfo(type);
        return;
    }
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    ONNXTensorElementDataType element = 0;
    size_t rank = 0;
    int64_t dims[8];
    const char *names[8];
    MUST(CastTypeInfoToTensorInfo(type, &tensor));
    MUST(GetTensorElementType(tensor, &element));
    MUST(GetDimensionsCount(tensor, &rank));
    MUST(GetDimensions(tensor, dims, rank));
    MUST(GetSymbolicDimensions(tensor, names, rank));
    printf(", type %d, shape", (int)element);
    for (size_t axis = 0; axis < rank; axis++) {
        printf(" %" PRId64 "(%s)", dims[axis], names[axis]);
    }
    printf("\n");
    ort->ReleaseTypeInfo(type);
}

#define PRINT_PORTS(Kind)                                                                          \
    MUST(SessionGet##Kind##Count(session, &count));                                                \
    for (size_t i = 0; i < count; i++) {                                                           \
        MUST(SessionGet##Kind##Name(session, i, host, &text));                                     \
        print_text(#Kind, text);                                                                   \
        MUST(SessionGet##Kind##TypeInfo(session, i, &type));                                       \
        print_type(type);                                                                          \
    }
#define PRINT_FIELD(name)                                                                          \
    MUST(ModelMetadataGet##name(metadata, host, &text));                                           \
    print_text(#name, text)

void describe(const char *path) {
    OrtSessionOptions *given = new_options();
    MUST(AddFreeDimensionOverrideByName(given, "overridden", 3));
    OrtSession *session = open_model(path, given);
    size_t count = 0;
    char *text = NULL;
    OrtTypeInfo *type = NULL;
    PRINT_PORTS(Input)
    PRINT_PORTS(OverridableInitializer)
    PRINT_PORTS(Output)
    OrtStatus *status = ort->SessionGetInputName(session, 99, host, &text);
    CHECK(status);
    ort->ReleaseStatus(status);

    OrtModelMetadata *metadata = NULL;
    MUST(SessionGetModelMetadata(session, &metadata));
    ort->ReleaseSession(session);
    PRINT_FIELD(ProducerName);
    PRINT_FIELD(GraphName);
    PRINT_FIELD(Domain);
    PRINT_FIELD(Description);
    PRINT_FIELD(GraphDescription);
    int64_t number = 0;
    MUST(ModelMetadataGetVersion(metadata, &number));
    printf("version %" PRId64 "\n", number);
    char **keys = NULL;
    MUST(ModelMetadataGetCustomMetadataMapKeys(metadata, host, &keys, &number));
    for (int64_t i = 0; i < number; i++) {
        MUST(ModelMetadataLookupCustomMetadataMap(metadata, host, keys[i], &text));
        print_text(keys[i], text);
        MUST(AllocatorFree(host, keys[i]));
    }
    MUST(AllocatorFree(host, keys));
    MUST(ModelMetadataLookupCustomMetadataMap(metadata, host, "absent", &text));
    print_text("absent", text);
    ort->ReleaseModelMetadata(metadata);
}

static int live_blocks;

static void *count_allocation(OrtAllocator *allocator, size_t bytes) {
    (void)allocator;
    live_blocks++;
    return malloc(bytes);
}

static void count_release(OrtAllocator *allocator, void *memory) {
    (void)allocator;
    live_blocks--;
    free(memory);
}

static const OrtMemoryInfo *host_memory(const OrtAllocator *allocator) {
    (void)allocator;
    return host->Info(host);
}

static void print_entries(void) {
    OrtSessionOptions *given = new_options();
    OrtSessionOptions *copy = NULL;
    MUST(AddSessionConfigEntry(given, "session.disable_prepacking", "1"));
    REPORT("no key", AddSessionConfigEntry(given, "", "1"));
    MUST(CloneSessionOptions(given, &copy));
    ort->ReleaseSessionOptions(given);
    char text[8];
    size_t size = 1;
    REPORT("short buffer", GetSessionConfigEntry(copy, "session.disable_prepacking", text, &size));
    MUST(GetSessionConfigEntry(copy, "session.disable_prepacking", text, &size));
    printf("entry %s of %zu bytes\n", text, size);
    REPORT("no entry", GetSessionConfigEntry(copy, "absent", text, &size));
    ort->ReleaseSessionOptions(copy);
}

void values(const char *path) {
    (void)path;
    OrtAllocator own = {1, count_allocation, count_release, host_memory};
    OrtValue *value = counting(&own, 5, SHAPE(2, 1, 1, 1, 1, 1, 1, 1, 1, 3));
    print_value("ten axes", value);
    printf("blocks %d\n", live_blocks);
    ort->ReleaseValue(value);
    printf("blocks %d\n", live_blocks);

    value = counting(host, 0, SHAPE(2, 3));
    CHECK((uintptr_t)data_of(value) % 64 == 0);
    void *element = NULL;
    MUST(TensorAt(value, SHAPE(1, 2), &element));
    printf("element %g in %s\n", *(float *)element, place_of(value));
    REPORT("outside", TensorAt(value, SHAPE(1, 3), &element));
    OrtTypeInfo *type = NULL;
    MUST(GetTypeInfo(value, &type));
    print_type(type);
    ort->ReleaseValue(value);

    float few[2] = {0};
    const OrtMemoryInfo *memory = host->Info(host);
    REPORT("too small",
           CreateTensorWithDataAsOrtValue(memory, few, sizeof few, SHAPE(3), FLOAT, &value));
    REPORT("negative",
           CreateTensorWithDataAsOrtValue(memory, few, sizeof few, SHAPE(-1), FLOAT, &value));
    OrtMemoryInfo *other = NULL;
    REPORT("no such memory", CreateMemoryInfo("Moon", OrtDeviceAllocator, 0, 0, &other));
    print_entries();
}
