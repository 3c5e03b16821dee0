#include "compat/tensorrt/running/plugins/fields.h"

#include "base/status.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

// In an engine, it is followed by the name with its zero, and then the data.
typedef struct FieldHeader {
    int32_t type;
    int32_t length;
    uint32_t name_bytes;
} FieldHeader;

static size_t data_bytes(int type, int length) {
    enum {
        DIMS_BYTES = 72
    };
    static const size_t SIZES[] = {2, 4, 8, 1, 2, 4, 1, DIMS_BYTES, 1, 2, 8};
    return (length > 0 ? (size_t)length : 0) * ((size_t)type < COUNT_OF(SIZES) ? SIZES[type] : 1);
}

thimble_status fields_add(FieldList *list, thimble_trt_field field, thimble_error *error) {
    const char *name = field.name ? field.name : "";
    size_t bytes = data_bytes(field.type, field.length);
    thimble_trt_field *items = realloc(list->items, ((size_t)list->count + 1) * sizeof *items);
    list->items = items ? items : list->items;
    char *data = items ? calloc(bytes + 1 + strlen(name) + 1, 1) : NULL;
    if (!data) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    if (field.data) {
        memcpy(data, field.data, bytes);
    }
    field.name = memcpy(data + bytes + 1, name, strlen(name) + 1);
    field.data = data;
    items[list->count++] = field;
    return THIMBLE_OK;
}

void fields_release(FieldList *list) {
    for (int i = 0; i < list->count; i++) {
        free((void *)list->items[i].data);
    }
    free(list->items);
    *list = (FieldList){0};
}

// ---- Attributes ----

// It fails unless `*data` is room for the elements.
static thimble_status add_room(FieldList *list, const char *name, thimble_trt_field_type type,
                               size_t length, void **data, thimble_error *error) {
    if (length > INT_MAX) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "its attribute \"%s\" is too long", name);
    }
    TRY(fields_add(list, (thimble_trt_field){name, NULL, type, (int)length}, error));
    *data = (void *)list->items[list->count - 1].data;
    return THIMBLE_OK;
}

// Many creators declare the wrong type and read an int32, so only an int64 is taken at its word.
static thimble_status add_integers(FieldList *list, const thimble_trt_field *declared,
                                   const int64_t *values, size_t count, thimble_error *error) {
    bool is_wide = declared->type == THIMBLE_TRT_FIELD_INT64;
    void *data = NULL;
    TRY(add_room(list, declared->name, is_wide ? declared->type : THIMBLE_TRT_FIELD_INT32, count,
                 &data, error));
    for (size_t i = 0; i < count; i++) {
        int64_t value = values[i] < INT32_MIN ? INT32_MIN : values[i];
        if (is_wide) {
            ((int64_t *)data)[i] = values[i];
        } else {
            ((int32_t *)data)[i] = value > INT32_MAX ? INT32_MAX : (int32_t)value;
        }
    }
    return THIMBLE_OK;
}

// Several are laid end to end, each with its zero.
static thimble_status add_strings(FieldList *list, const char *name,
                                  const thimble_plugin_attribute *value, thimble_error *error) {
    size_t length = 0;
    for (int i = 0; i < value->string_count; i++) {
        length += strlen(value->strings[i]) + (value->string_count > 1);
    }
    void *data = NULL;
    TRY(add_room(list, name, THIMBLE_TRT_FIELD_CHAR, length, &data, error));
    char *next = data;
    for (int i = 0; i < value->string_count; i++) {
        size_t bytes = strlen(value->strings[i]) + 1;
        memcpy(next, value->strings[i], bytes);
        next += bytes;
    }
    return THIMBLE_OK;
}

static thimble_status add_tensor(FieldList *list, const thimble_trt_field *declared,
                                 const thimble_tensor *tensor, thimble_error *error) {
    static const thimble_type TYPES[] = {THIMBLE_FLOAT16,
                                         THIMBLE_FLOAT32,
                                         THIMBLE_FLOAT64,
                                         THIMBLE_INT8,
                                         THIMBLE_INT16,
                                         THIMBLE_INT32,
                                         [THIMBLE_TRT_FIELD_BFLOAT16] = THIMBLE_BFLOAT16};
    size_t count = 1;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        count *= (size_t)tensor->shape.dims[axis];
    }
    if (tensor->type == THIMBLE_INT64) {
        return add_integers(list, declared, tensor->data, count, error);
    }
    size_t bytes = count * thimble_type_size(tensor->type);
    size_t type = 0;
    while (type < COUNT_OF(TYPES) && TYPES[type] != tensor->type) {
        type++;
    }
    bool is_known = type < COUNT_OF(TYPES);
    void *data = NULL;
    TRY(add_room(list, declared->name,
                 is_known ? (thimble_trt_field_type)type : THIMBLE_TRT_FIELD_BYTES,
                 is_known ? count : bytes, &data, error));
    memcpy(data, tensor->data, bytes);
    return THIMBLE_OK;
}

static thimble_status add_attribute(FieldList *list, const thimble_trt_field *declared,
                                    const thimble_plugin_attribute *value, thimble_error *error) {
    if (value->tensor) {
        return add_tensor(list, declared, value->tensor, error);
    }
    if (value->string_count > 0) {
        return add_strings(list, declared->name, value, error);
    }
    if (value->real_count == 0) {
        return add_integers(list, declared, value->integers, (size_t)value->integer_count, error);
    }
    void *data = NULL;
    TRY(add_room(list, declared->name, THIMBLE_TRT_FIELD_FLOAT32, (size_t)value->real_count, &data,
                 error));
    for (int i = 0; i < value->real_count; i++) {
        ((float *)data)[i] = (float)value->reals[i];
    }
    return THIMBLE_OK;
}

thimble_status fields_add_attributes(FieldList *list, thimble_trt_fields declared,
                                     thimble_plugin_node *node, thimble_error *error) {
    for (int i = 0; i < declared.count; i++) {
        const thimble_trt_field *field = &declared.items[i];
        const thimble_plugin_attribute *value =
            field->name ? node->attribute(node, field->name) : NULL;
        TRY(value ? add_attribute(list, field, value, error) : THIMBLE_OK);
    }
    return THIMBLE_OK;
}

// ---- In an engine ----

// Only counts if `bytes` is NULL.
static size_t append(char *bytes, size_t at, const void *piece, size_t size) {
    if (bytes) {
        memcpy(bytes + at, piece, size);
    }
    return at + size;
}

static size_t write_fields(const FieldList *list, char *bytes) {
    size_t at = 0;
    for (int i = 0; i < list->count; i++) {
        const thimble_trt_field *field = &list->items[i];
        const FieldHeader header = {(int32_t)field->type, field->length,
                                    (uint32_t)strlen(field->name) + 1};
        at = append(bytes, at, &header, sizeof header);
        at = append(bytes, at, field->name, header.name_bytes);
        at = append(bytes, at, field->data, data_bytes(header.type, header.length));
    }
    return at;
}

thimble_status fields_pack(const FieldList *list, void **bytes, size_t *size,
                           thimble_error *error) {
    *bytes = malloc(write_fields(list, NULL) + 1);
    *size = *bytes ? write_fields(list, *bytes) : 0;
    return *bytes ? THIMBLE_OK : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
}

thimble_status fields_unpack(FieldList *list, const void *bytes, size_t size,
                             thimble_error *error) {
    const char *next = bytes;
    while (size >= sizeof(FieldHeader)) {
        FieldHeader header;
        memcpy(&header, next, sizeof header);
        const char *name = next + sizeof header;
        size_t whole = sizeof header + header.name_bytes + data_bytes(header.type, header.length);
        if (whole > size || header.name_bytes == 0 || name[header.name_bytes - 1] != '\0') {
            break;
        }
        const thimble_trt_field field = {name, name + header.name_bytes,
                                         (thimble_trt_field_type)header.type, header.length};
        TRY(fields_add(list, field, error));
        next += whole;
        size -= whole;
    }
    return size == 0 ? THIMBLE_OK : FAIL(error, THIMBLE_ERROR_ENGINE, "its state is malformed");
}
