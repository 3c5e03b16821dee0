// PluginFields: from a node's attributes, and to and from the bytes that an engine stores.
#ifndef THIMBLE_COMPAT_TENSORRT_RUNNING_PLUGINS_FIELDS_H
#define THIMBLE_COMPAT_TENSORRT_RUNNING_PLUGINS_FIELDS_H

#include <thimble/trt_plugin.h>

// Owns its names and data. A zeroed one is empty.
typedef struct FieldList {
    int count;
    thimble_trt_field *items;
} FieldList;

static inline thimble_trt_fields fields_of(const FieldList *list, int first) {
    return (thimble_trt_fields){list->count - first, list->items + first};
}

// The copy of the data is followed by a zero, as a string needs. Without data, it is all zeros.
thimble_status fields_add(FieldList *list, thimble_trt_field field, thimble_error *error);
// Those of the declared fields that the node has.
thimble_status fields_add_attributes(FieldList *list, thimble_trt_fields declared,
                                     thimble_plugin_node *node, thimble_error *error);
void fields_release(FieldList *list);

// `*bytes` is for free().
thimble_status fields_pack(const FieldList *list, void **bytes, size_t *size, thimble_error *error);
thimble_status fields_unpack(FieldList *list, const void *bytes, size_t size, thimble_error *error);

#endif
