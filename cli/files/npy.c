// NumPy's .npy format: a signature, a Python dictionary that describes the array, then its data.
#include "files/tensor_file.h"

#include "arguments/shapes.h"
#include "base/element.h"
#include "files/conversion.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    VERSION_OFFSET = 6,
    LENGTH_OFFSET = 8,
    HEADER_ALIGNMENT = 64,
    HEADER_CAPACITY = 4096,
    CHUNK_BYTES = 16384
};

static const struct {
    const char *code;
    thimble_type type;
} TYPE_CODES[] = {
    {"f2", THIMBLE_FLOAT16}, {"f4", THIMBLE_FLOAT32}, {"f8", THIMBLE_FLOAT64},
    {"i1", THIMBLE_INT8},    {"i2", THIMBLE_INT16},   {"i4", THIMBLE_INT32},
    {"i8", THIMBLE_INT64},   {"u1", THIMBLE_UINT8},   {"u2", THIMBLE_UINT16},
    {"u4", THIMBLE_UINT32},  {"u8", THIMBLE_UINT64},  {"b1", THIMBLE_BOOL},
};

typedef struct NpyHeader {
    thimble_type type; // 0 if Thimble has no such type
    char type_code[16];
    thimble_shape shape;
    bool big_endian;
    bool column_major;
} NpyHeader;

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t");
}

// Where the value of a key begins, or "".
static const char *find_value(const char *dictionary, const char *key) {
    const char *found = strstr(dictionary, key);
    const char *colon = found ? strchr(found, ':') : NULL;
    return colon ? skip_spaces(colon + 1) : "";
}

static bool parse_type(const char *text, NpyHeader *header) {
    if (*text == '[') {
        snprintf(header->type_code, sizeof header->type_code, "structured");
        return true;
    }
    if (sscanf(text, "%*1['\"]%15[^'\"]", header->type_code) != 1) {
        return false;
    }
    header->big_endian = header->type_code[0] == '>';
    const char *code = header->type_code + strspn(header->type_code, "<>|=");
    for (size_t i = 0; i < COUNT_OF(TYPE_CODES); i++) {
        if (strcmp(code, TYPE_CODES[i].code) == 0) {
            header->type = TYPE_CODES[i].type;
        }
    }
    return true;
}

// Counts every axis, but keeps only those that fit.
static bool parse_shape(const char *text, thimble_shape *shape) {
    if (*text != '(') {
        return false;
    }
    text = skip_spaces(text + 1);
    while (*text >= '0' && *text <= '9') {
        char *end = NULL;
        errno = 0;
        int64_t size = strtoll(text, &end, 10);
        if (errno != 0) {
            return false;
        }
        if (shape->rank < THIMBLE_MAX_RANK) {
            shape->dims[shape->rank] = size;
        }
        shape->rank++;
        text = skip_spaces(end + (*end == 'L')); // Python 2 wrote 3L
        text = skip_spaces(text + (*text == ','));
    }
    return *text == ')';
}

static thimble_status take(ByteStream *stream, void *buffer, size_t size, thimble_error *error) {
    TRY(stream->read(stream, buffer, size, error));
    stream->position += size;
    return THIMBLE_OK;
}

static bool read_header(ByteStream *stream, NpyHeader *header) {
    uint8_t start[LENGTH_OFFSET] = {0};
    uint32_t length = 0;
    if (take(stream, start, sizeof start, NULL) != THIMBLE_OK ||
        take(stream, &length, start[VERSION_OFFSET] == 1 ? 2 : 4, NULL) != THIMBLE_OK) {
        return false;
    }
    char dictionary[HEADER_CAPACITY] = "";
    char padding[HEADER_CAPACITY]; // all that lies beyond it
    for (char *part = dictionary; length > 0; part = padding) {
        uint32_t size = length < HEADER_CAPACITY ? length : HEADER_CAPACITY - 1;
        if (take(stream, part, size, NULL) != THIMBLE_OK) {
            return false;
        }
        length -= size;
    }
    const char *order = find_value(dictionary, "fortran_order");
    header->column_major = strncmp(order, "True", strlen("True")) == 0;
    return (header->column_major || strncmp(order, "False", strlen("False")) == 0) &&
           parse_type(find_value(dictionary, "descr"), header) &&
           parse_shape(find_value(dictionary, "shape"), &header->shape);
}

// NumPy has no bfloat16, so float32 stands in for it in both directions.
static thimble_type stored_type(thimble_type type) {
    return type == THIMBLE_BFLOAT16 ? THIMBLE_FLOAT32 : type;
}

static thimble_status check_header(const ByteStream *stream, const NpyHeader *header,
                                   const thimble_port *port, thimble_error *error) {
    if (!header->type) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "%s holds %s values, but input \"%s\" takes %s; save it with .astype(\"%s\")",
                    stream->name, header->type_code, port->name, thimble_type_name(port->type),
                    thimble_type_name(stored_type(port->type)));
    }
    if (header->shape.rank > THIMBLE_MAX_RANK) {
        return FAIL(error, THIMBLE_ERROR_SHAPE, "%s has %d axes, but input \"%s\" takes %s",
                    stream->name, header->shape.rank, port->name, port_shape_text(port).text);
    }
    int64_t needed = tensor_bytes(header->type, &header->shape);
    uint64_t present = stream->size - stream->position;
    if (needed < 0 || present != (uint64_t)needed) {
        bool is_short = needed < 0 || present < (uint64_t)needed;
        return FAIL(error, THIMBLE_ERROR_FILE,
                    "%s is %s: it says %s %s and has %" PRIu64 " bytes of data; save it again",
                    stream->name, is_short ? "cut short" : "longer than one array",
                    thimble_type_name(header->type), written_shape(&header->shape).text, present);
    }
    return THIMBLE_OK;
}

static size_t row_major_index(const thimble_shape *shape, size_t column_major_index) {
    size_t index = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        size_t size = (size_t)shape->dims[axis];
        index = index * size + column_major_index % size;
        column_major_index /= size;
    }
    return index;
}

static void reverse_bytes(uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size / 2; i++) {
        uint8_t first = bytes[i];
        bytes[i] = bytes[size - 1 - i];
        bytes[size - 1 - i] = first;
    }
}

static thimble_status read_converting(ByteStream *stream, const NpyHeader *header,
                                      const TensorRequest *request, HostTensor *tensor,
                                      thimble_error *error) {
    uint8_t chunk[CHUNK_BYTES];
    size_t size = thimble_type_size(header->type);
    for (size_t first = 0; first < tensor->elements; first += CHUNK_BYTES / size) {
        size_t left = tensor->elements - first;
        size_t count = left < CHUNK_BYTES / size ? left : CHUNK_BYTES / size;
        TRY(take(stream, chunk, count * size, error));
        for (size_t i = 0; i < count; i++) {
            uint8_t *element = chunk + i * size;
            if (header->big_endian) {
                reverse_bytes(element, size);
            }
            size_t index =
                header->column_major ? row_major_index(&header->shape, first + i) : first + i;
            TRY(conversion_store(request, header->type, element, tensor, index, error));
        }
    }
    return THIMBLE_OK;
}

thimble_status npy_read_stream(ByteStream *stream, const TensorRequest *request, HostTensor *tensor,
                               thimble_error *error) {
    NpyHeader header = {0};
    if (!read_header(stream, &header)) {
        return FAIL(error, THIMBLE_ERROR_FILE,
                    "the header of %s is damaged or cut short; save it again with numpy.save",
                    stream->name);
    }
    TRY(check_header(stream, &header, request->port, error));
    TRY(conversion_check(request, header.type, error));
    TRY(host_tensor_allocate_in(tensor, request->home, request->port->type, &header.shape, error));
    if (header.type != stored_type(tensor->type)) {
        conversion_notice(request, header.type);
    }
    if (header.big_endian || header.column_major || header.type != tensor->type) {
        return read_converting(stream, &header, request, tensor, error);
    }
    return take(stream, tensor->data, (size_t)(stream->size - stream->position), error);
}

static thimble_status read_from_source(const ByteStream *stream, void *buffer, size_t size,
                                       thimble_error *error) {
    return source_read(stream->user, stream->position, buffer, size, error);
}

thimble_status npy_read(const Source *source, const TensorRequest *request, HostTensor *tensor,
                        thimble_error *error) {
    ByteStream stream = {source->name, source->size, .read = read_from_source, .user = source};
    return npy_read_stream(&stream, request, tensor, error);
}

// Returns the header's length.
static size_t format_header(char *header, thimble_type type, const thimble_shape *shape) {
    const char *code = "";
    for (size_t i = 0; i < COUNT_OF(TYPE_CODES); i++) {
        if (TYPE_CODES[i].type == type) {
            code = TYPE_CODES[i].code;
        }
    }
    const size_t start = LENGTH_OFFSET + sizeof(uint16_t);
    size_t used = start;
    used += (size_t)snprintf(header + used, HEADER_CAPACITY - used,
                             "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                             thimble_type_size(type) == 1 ? '|' : '<', code);
    for (int axis = 0; axis < shape->rank; axis++) {
        used += (size_t)snprintf(header + used, HEADER_CAPACITY - used, "%" PRId64 ", ",
                                 shape->dims[axis]);
    }
    used += (size_t)snprintf(header + used, HEADER_CAPACITY - used, ")}");

    size_t length = (used / HEADER_ALIGNMENT + 1) * HEADER_ALIGNMENT;
    memset(header + used, ' ', length - used);
    header[length - 1] = '\n';
    const uint8_t signature[LENGTH_OFFSET] = {0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0};
    uint16_t dictionary_length = (uint16_t)(length - start);
    memcpy(header, signature, sizeof signature);
    memcpy(header + LENGTH_OFFSET, &dictionary_length, sizeof dictionary_length);
    return length;
}

static thimble_status write_widening(OutputFile *file, uint64_t offset, const uint16_t *values,
                                     size_t elements, thimble_error *error) {
    float chunk[CHUNK_BYTES / sizeof(float)];
    for (size_t first = 0; first < elements; first += COUNT_OF(chunk)) {
        size_t count = elements - first < COUNT_OF(chunk) ? elements - first : COUNT_OF(chunk);
        for (size_t i = 0; i < count; i++) {
            chunk[i] = bfloat16_to_float(values[first + i]);
        }
        TRY(output_file_write(file, offset + first * sizeof(float), chunk, count * sizeof(float),
                              error));
    }
    return THIMBLE_OK;
}

thimble_status npy_write(OutputFile *file, const char *path, const thimble_tensor *tensor,
                         thimble_error *error) {
    char header[HEADER_CAPACITY];
    size_t length = format_header(header, stored_type(tensor->type), &tensor->shape);
    TRY(output_file_open(file, path, error));
    TRY(output_file_write(file, 0, header, length, error));
    size_t elements = (size_t)shape_elements(&tensor->shape);
    if (tensor->type == THIMBLE_BFLOAT16) {
        return write_widening(file, length, tensor->data, elements, error);
    }
    return output_file_write(file, length, tensor->data, elements * thimble_type_size(tensor->type),
                             error);
}
