#include "metadata.h"

#include "allocator.h"
#include "api.h"
#include "pairs.h"

#include <stdatomic.h>
#include <stdlib.h>

struct OrtModelMetadata {
    atomic_int holders;
    int64_t version;
    OrtKeyValuePairs fields; // by the ends of their functions' names
    OrtKeyValuePairs properties;
};

OrtStatus *metadata_read(thimble_graph *graph, OrtModelMetadata **metadata) {
    const thimble_metadata *source = NULL;
    CALL(thimble_graph_metadata(graph, &source, &error));
    ALLOCATE(*metadata, 0);
    OrtModelMetadata *copy = metadata_hold(*metadata);
    copy->version = source->model_version;
    PASS_ON(pairs_set(&copy->fields, "ProducerName", source->producer_name));
    PASS_ON(pairs_set(&copy->fields, "GraphName", source->graph_name));
    PASS_ON(pairs_set(&copy->fields, "Domain", source->domain));
    PASS_ON(pairs_set(&copy->fields, "Description", source->doc_string));
    PASS_ON(pairs_set(&copy->fields, "GraphDescription", source->graph_doc_string));
    for (int i = 0; i < source->property_count; i++) {
        const thimble_property *property = &source->properties[i];
        PASS_ON(pairs_set(&copy->properties, property->key, property->value));
    }
    return NULL;
}

OrtModelMetadata *metadata_hold(OrtModelMetadata *metadata) {
    metadata->holders++;
    return metadata;
}

void ReleaseModelMetadata(OrtModelMetadata *metadata) {
    if (metadata && --metadata->holders == 0) {
        pairs_clear(&metadata->fields);
        pairs_clear(&metadata->properties);
        free(metadata);
    }
}

#define DEFINE_FIELD(name)                                                                         \
    static OrtStatus *ModelMetadataGet##name(const OrtModelMetadata *metadata,                     \
                                             OrtAllocator *allocator, char **text) {               \
        return hand_out_text(allocator, GetKeyValue(&metadata->fields, #name), text);              \
    }

DEFINE_FIELD(ProducerName)
DEFINE_FIELD(GraphName)
DEFINE_FIELD(Domain)
DEFINE_FIELD(Description)
DEFINE_FIELD(GraphDescription)

static OrtStatus *ModelMetadataGetVersion(const OrtModelMetadata *metadata, int64_t *version) {
    *version = metadata->version;
    return NULL;
}

static OrtStatus *ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata *metadata,
                                                       OrtAllocator *allocator, const char *key,
                                                       char **text) {
    const char *value = GetKeyValue(&metadata->properties, key);
    *text = NULL;
    return value ? hand_out_text(allocator, value, text) : NULL;
}

static OrtStatus *ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata *metadata,
                                                        OrtAllocator *allocator, char ***result,
                                                        int64_t *count) {
    const OrtKeyValuePairs *properties = &metadata->properties;
    void *memory = NULL;
    if (properties->count > 0) {
        PASS_ON(AllocatorAlloc(allocator, properties->count * sizeof(char *), &memory));
    }
    char **keys = memory;
    for (size_t i = 0; i < properties->count; i++) {
        OrtStatus *status = hand_out_text(allocator, properties->keys[i], &keys[i]);
        if (status) {
            while (i > 0) {
                allocator->Free(allocator, keys[--i]);
            }
            allocator->Free(allocator, keys);
            return status;
        }
    }
    *result = keys;
    *count = (int64_t)properties->count;
    return NULL;
}

void give_metadata_calls(OrtApi *api) {
    GIVE(ModelMetadataGetProducerName);
    GIVE(ModelMetadataGetGraphName);
    GIVE(ModelMetadataGetDomain);
    GIVE(ModelMetadataGetDescription);
    GIVE(ModelMetadataGetGraphDescription);
    GIVE(ModelMetadataGetVersion);
    GIVE(ModelMetadataLookupCustomMetadataMap);
    GIVE(ModelMetadataGetCustomMetadataMapKeys);
    GIVE(ReleaseModelMetadata);
}
