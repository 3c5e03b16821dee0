// TensorProto. Elements that are stored as they lie in memory stay in their file.
#include "base/element.h"
#include "builder/onnx/model.h"

#include <inttypes.h>
#include <string.h>

enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_FLOAT_DATA = 4,
    TENSOR_INT32_DATA = 5,
    TENSOR_INT64_DATA = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
    TENSOR_DOUBLE_DATA = 10,
    TENSOR_UINT64_DATA = 11,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_DATA_LOCATION = 14
};

// Far above any real tensor, and low enough that a size in bytes cannot overflow.
#define MAX_ELEMENTS (INT64_C(1) << 56)

// Where a tensor says that its elements are.
typedef struct Storage {
    bool is_external;
    const char *location;
    const char *offset;
    const char *length;
    Message raw; // has no reader if there is no raw data
} Storage;

bool onnx_type_is_supported(int64_t type) {
    return type > 0 && type <= THIMBLE_BFLOAT16 && type_size((thimble_type)type) > 0;
}

thimble_type onnx_nibble_type(int64_t type) {
    enum {
        UINT4 = 21,
        INT4 = 22
    };
    return type == UINT4 ? THIMBLE_UINT8 : type == INT4 ? THIMBLE_INT8 : 0;
}

const char *onnx_type_name(int64_t type) {
    static const char *const UNSUPPORTED[] = {
        [8] = "string",          [14] = "complex64",      [15] = "complex128",
        [17] = "float8e4m3fn",   [18] = "float8e4m3fnuz", [19] = "float8e5m2",
        [20] = "float8e5m2fnuz", [21] = "uint4",          [22] = "int4",
        [23] = "float4e2m1",     [24] = "float8e8m0",     [25] = "uint2",
        [26] = "int2",
    };
    if (onnx_type_is_supported(type)) {
        return type_name((thimble_type)type);
    }
    bool is_named = type >= 0 && type < (int64_t)COUNT_OF(UNSUPPORTED) && UNSUPPORTED[type];
    return is_named ? UNSUPPORTED[type] : "unknown";
}

static _Noreturn void fail_tensor(const OnnxModel *model, const OnnxTensor *tensor,
                                  const char *problem) {
    work_fail(model->reader.work, THIMBLE_ERROR_MODEL,
              "%s is damaged: tensor \"%s\" %s; download or export it again",
              model->reader.source->name, tensor->name, problem);
}

static _Noreturn void fail_size(const OnnxModel *model, const OnnxTensor *tensor) {
    fail_tensor(model, tensor,
                work_format(model->reader.work,
                            "does not hold the %" PRId64 " elements of its shape",
                            tensor->element_count));
}

static int64_t count_elements(const OnnxModel *model, const OnnxTensor *tensor) {
    int64_t nonzero_product = 1;
    bool is_empty = false;
    for (int axis = 0; axis < tensor->dims.count; axis++) {
        int64_t dim = tensor->dims.items[axis];
        if (dim < 0 || dim > MAX_ELEMENTS / nonzero_product) {
            fail_tensor(model, tensor, "has an impossible shape");
        }
        is_empty |= dim == 0;
        nonzero_product *= dim == 0 ? 1 : dim;
    }
    return is_empty ? 0 : nonzero_product;
}

// A pair of 4-bit elements is stored as one of 8 bits.
static uint64_t stored_count(const OnnxTensor *tensor) {
    uint64_t count = (uint64_t)tensor->element_count;
    return onnx_nibble_type(tensor->type) ? (count + 1) / 2 : count;
}

static size_t stored_size(const OnnxTensor *tensor) {
    return onnx_nibble_type(tensor->type) ? 1 : type_size((thimble_type)tensor->type);
}

static uint64_t byte_count(const OnnxTensor *tensor) {
    return stored_count(tensor) * stored_size(tensor);
}

static void parse_external_entry(Message message, Storage *storage) {
    const thimble_property entry = parse_property(message);
    if (strcmp(entry.key, "location") == 0) {
        storage->location = entry.value;
    } else if (strcmp(entry.key, "offset") == 0) {
        storage->offset = entry.value;
    } else if (strcmp(entry.key, "length") == 0) {
        storage->length = entry.value;
    }
}

static uint64_t parse_decimal(const OnnxModel *model, const OnnxTensor *tensor, const char *text) {
    uint64_t value = 0;
    for (const char *digit = text; *digit; digit++) {
        if (*digit < '0' || *digit > '9' || value > MAX_ELEMENTS) {
            fail_tensor(model, tensor, "has an impossible place in its external file");
        }
        value = value * 10 + (uint64_t)(*digit - '0');
    }
    return value;
}

static void locate_external(OnnxModel *model, OnnxTensor *tensor, const Storage *storage) {
    if (!storage->location || !storage->location[0]) {
        fail_tensor(model, tensor, "is external but names no file");
    }
    // ONNX Runtime takes a length of 0 as none.
    uint64_t length = storage->length ? parse_decimal(model, tensor, storage->length) : 0;
    if (length != 0 && length != byte_count(tensor)) {
        fail_size(model, tensor);
    }
    tensor->offset = storage->offset ? parse_decimal(model, tensor, storage->offset) : 0;
    tensor->source = open_external_data(model, tensor->name, storage->location);
    uint64_t end = tensor->offset + byte_count(tensor);
    if (end > tensor->source->size) {
        work_fail(model->reader.work, THIMBLE_ERROR_MODEL,
                  "%s is cut short: it has %" PRIu64
                  " bytes, but tensor \"%s\" ends at byte %" PRIu64 "; download or export it again",
                  tensor->source->name, tensor->source->size, tensor->name, end);
    }
}

// The repeated field that holds elements of a type when there is no raw data.
static Field typed_field(thimble_type type) {
    switch (type) {
    case THIMBLE_FLOAT32:
        return (Field){TENSOR_FLOAT_DATA, WIRE_FIXED32};
    case THIMBLE_FLOAT64:
        return (Field){TENSOR_DOUBLE_DATA, WIRE_FIXED64};
    case THIMBLE_INT64:
        return (Field){TENSOR_INT64_DATA, WIRE_VARINT};
    case THIMBLE_UINT32:
    case THIMBLE_UINT64:
        return (Field){TENSOR_UINT64_DATA, WIRE_VARINT};
    default: // the 16-bit floats too, as their bits
        return (Field){TENSOR_INT32_DATA, WIRE_VARINT};
    }
}

// One packed run of floats has the same bytes as raw data would.
static Message find_packed_floats(const OnnxTensor *tensor, Message message) {
    Field wanted = typed_field((thimble_type)tensor->type);
    Message run = {0};
    int run_count = 0;
    for (Field field; wanted.wire_type != WIRE_VARINT && message_next(&message, &field);) {
        if (field.number == wanted.number) {
            run = field_numbers(&field, wanted.wire_type);
            run_count++;
        }
    }
    return run_count == 1 ? run : (Message){0};
}

static void decode_elements(const OnnxModel *model, OnnxTensor *tensor, Message message) {
    // Each element takes at least a byte, which bounds what a false shape can make us allocate.
    if (stored_count(tensor) > message_size(&message)) {
        fail_size(model, tensor);
    }
    Work *work = model->reader.work;
    Field wanted = typed_field((thimble_type)tensor->type);
    size_t element_size = stored_size(tensor);
    size_t size = (size_t)byte_count(tensor);
    uint8_t *bytes = work_borrow(work, size + 1); // weights are outside the structure's ration
    size_t filled = 0;
    for (Field field; message_next(&message, &field);) {
        if (field.number != wanted.number) {
            continue;
        }
        Message numbers = field_numbers(&field, wanted.wire_type);
        while (message_size(&numbers) > 0) {
            uint64_t bits = message_number(&numbers, wanted.wire_type);
            if (filled == size) {
                fail_size(model, tensor);
            }
            for (size_t byte = 0; byte < element_size; byte++) {
                bytes[filled++] = (uint8_t)(bits >> (8 * byte));
            }
        }
    }
    if (filled != size) {
        fail_size(model, tensor);
    }
    Source *source = WORK_NEW(work, Source, 1);
    *source = source_from_bytes(bytes, size);
    tensor->source = source;
}

static void locate_elements(OnnxModel *model, OnnxTensor *tensor, const Storage *storage,
                            Message message) {
    if (storage->is_external) {
        locate_external(model, tensor, storage);
        return;
    }
    Message raw = storage->raw.reader ? storage->raw : find_packed_floats(tensor, message);
    if (!raw.reader) {
        decode_elements(model, tensor, message);
        return;
    }
    if (message_size(&raw) != byte_count(tensor)) {
        fail_size(model, tensor);
    }
    tensor->source = model->reader.source;
    tensor->offset = raw.position;
}

void count_weights(OnnxModel *model, const OnnxTensor *tensor) {
    // Scalars and the like stay float32 in many a converted model, and say nothing about it.
    bool is_weight = tensor->element_count > MAX_RANK;
    if (is_weight && tensor->type == THIMBLE_FLOAT16) {
        model->half_weights += (double)tensor->element_count;
    } else if (is_weight && tensor->type == THIMBLE_BFLOAT16) {
        model->bfloat_weights += (double)tensor->element_count;
    } else if (is_weight && type_is_float((thimble_type)tensor->type)) {
        model->other_weights += (double)tensor->element_count;
    }
}

const OnnxTensor *parse_tensor(OnnxModel *model, Message message) {
    OnnxTensor *tensor = WORK_NEW(model->reader.work, OnnxTensor, 1);
    tensor->name = "";
    Storage storage = {0};
    Message rest = message;
    for (Field field; message_next(&rest, &field);) {
        switch (field.number) {
        case TENSOR_DIMS:
            field_append_integers(&field, &tensor->dims);
            break;
        case TENSOR_TYPE:
            tensor->type = field_integer(&field);
            break;
        case TENSOR_NAME:
            tensor->name = field_name(&field);
            break;
        case TENSOR_RAW_DATA:
            storage.raw = field_message(&field);
            break;
        case TENSOR_EXTERNAL_DATA:
            parse_external_entry(field_message(&field), &storage);
            break;
        case TENSOR_DATA_LOCATION:
            storage.is_external = field_integer(&field) == 1;
            break;
        default:
            break;
        }
    }
    tensor->element_count = count_elements(model, tensor);
    if (!onnx_type_is_supported(tensor->type) && !onnx_nibble_type(tensor->type)) {
        return tensor;
    }
    locate_elements(model, tensor, &storage, message);
    count_weights(model, tensor);
    return tensor;
}
