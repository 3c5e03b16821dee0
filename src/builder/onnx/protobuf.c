#include "builder/onnx/protobuf.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_DEPTH = 100, // the limit of Google's parser; a nested graph takes three levels
    MAX_NAME_BYTES = 1 << 14,
    MAX_STRING_BYTES = 1 << 20
};

void message_fail(const Message *message, const char *problem) {
    const Reader *reader = message->reader;
    if (reader->evidence == EXPECTS_TENSOR) {
        work_fail(reader->work, THIMBLE_ERROR_MODEL,
                  "%s is cut short, or is not an ONNX tensor of up to %d axes; write it with "
                  "onnx.save_tensor",
                  reader->source->name, THIMBLE_MAX_RANK);
    }
    if (reader->evidence < SEEN_GRAPH) {
        work_fail(reader->work, THIMBLE_ERROR_MODEL,
                  "%s is not an ONNX model; export the model to ONNX first", reader->source->name);
    }
    work_fail(reader->work, THIMBLE_ERROR_MODEL,
              "%s is damaged: %s at byte %" PRIu64 "; download or export it again",
              reader->source->name, problem, message->position);
}

static void require_bytes(const Message *message, uint64_t count) {
    const Reader *reader = message->reader;
    if (count <= message_size(message)) {
        return;
    }
    if (message->depth == 0 && reader->evidence >= SEEN_VERSION) {
        work_fail(reader->work, THIMBLE_ERROR_MODEL,
                  "%s is cut short: it has %" PRIu64 " bytes, and at least %" PRIu64
                  " more should follow; download or export it again",
                  reader->source->name, message->end, count - message_size(message));
    }
    message_fail(message, "a field runs past the end of its message");
}

static uint8_t next_byte(Message *message) {
    require_bytes(message, 1);
    Reader *reader = message->reader;
    uint64_t position = message->position++;
    if (position < reader->buffer_offset ||
        position - reader->buffer_offset >= reader->buffer_size) {
        uint64_t rest = reader->source->size - position;
        reader->buffer_offset = position;
        reader->buffer_size = rest < sizeof reader->buffer ? (size_t)rest : sizeof reader->buffer;
        work_check(reader->work, source_read(reader->source, position, reader->buffer,
                                             reader->buffer_size, work_error(reader->work)));
    }
    return reader->buffer[position - reader->buffer_offset];
}

static uint64_t next_varint(Message *message) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = next_byte(message);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return value;
        }
    }
    message_fail(message, "a number is too long");
}

Message message_of_file(Reader *reader) {
    return (Message){.reader = reader, .end = reader->source->size};
}

uint64_t message_size(const Message *message) {
    return message->end - message->position;
}

uint64_t message_number(Message *message, WireType wire_type) {
    if (wire_type == WIRE_VARINT) {
        return next_varint(message);
    }
    int bit_count = wire_type == WIRE_FIXED32 ? 32 : 64;
    uint64_t value = 0;
    for (int shift = 0; shift < bit_count; shift += 8) {
        value |= (uint64_t)next_byte(message) << shift;
    }
    return value;
}

bool message_next(Message *message, Field *field) {
    if (message_size(message) == 0) {
        return false;
    }
    uint64_t tag = next_varint(message);
    field->number = tag >> 3;
    if (field->number == 0) {
        message_fail(message, "a field has no number");
    }
    uint64_t start = message->position;
    switch (tag & 7) {
    case WIRE_VARINT:
    case WIRE_FIXED64:
    case WIRE_FIXED32:
        message_number(message, (WireType)(tag & 7));
        break;
    case WIRE_BYTES: {
        uint64_t size = next_varint(message);
        require_bytes(message, size);
        start = message->position;
        message->position += size;
        break;
    }
    default:
        message_fail(message, "a field has an unknown encoding");
    }
    field->wire_type = (WireType)(tag & 7);
    field->payload = (Message){message->reader, start, message->position, message->depth + 1};
    return true;
}

static Message payload_of(const Field *field, WireType wire_type) {
    if (field->wire_type != wire_type) {
        message_fail(&field->payload, "a field has the wrong encoding");
    }
    return field->payload;
}

static double next_float(Message *message) {
    uint32_t bits = (uint32_t)message_number(message, WIRE_FIXED32);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

int64_t field_integer(const Field *field) {
    Message payload = payload_of(field, WIRE_VARINT);
    return (int64_t)next_varint(&payload);
}

double field_float(const Field *field) {
    Message payload = payload_of(field, WIRE_FIXED32);
    return next_float(&payload);
}

static const char *read_string(const Field *field, const char *kind, int most_bytes) {
    Message payload = payload_of(field, WIRE_BYTES);
    const Reader *reader = payload.reader;
    uint64_t size = message_size(&payload);
    if (size > (uint64_t)most_bytes) {
        if (reader->evidence < SEEN_GRAPH) {
            message_fail(&payload, "a string is too long");
        }
        work_fail(reader->work, THIMBLE_ERROR_UNSUPPORTED,
                  "%s has a %s of %" PRIu64 " bytes, at byte %" PRIu64 "; the limit is %d",
                  reader->source->name, kind, size, payload.position, most_bytes);
    }
    char *string = WORK_NEW(reader->work, char, size + 1);
    for (uint64_t i = 0; i < size; i++) {
        string[i] = (char)next_byte(&payload);
    }
    return string;
}

const char *field_name(const Field *field) {
    return read_string(field, "name", MAX_NAME_BYTES);
}

const char *field_string(const Field *field) {
    return read_string(field, "string", MAX_STRING_BYTES);
}

const char *field_text(const Field *field) {
    return read_string(field, "text", INT32_MAX);
}

Message field_message(const Field *field) {
    Message payload = payload_of(field, WIRE_BYTES);
    if (payload.depth > MAX_DEPTH) {
        work_fail(payload.reader->work, THIMBLE_ERROR_UNSUPPORTED,
                  "%s nests graphs too deeply: the limit is %d levels of messages",
                  payload.reader->source->name, MAX_DEPTH);
    }
    return payload;
}

Message field_numbers(const Field *field, WireType wire_type) {
    return payload_of(field, field->wire_type == WIRE_BYTES ? WIRE_BYTES : wire_type);
}

void field_append_integers(const Field *field, IntegerList *list) {
    Message numbers = field_numbers(field, WIRE_VARINT);
    while (message_size(&numbers) > 0) {
        LIST_PUSH(numbers.reader->work, *list, (int64_t)next_varint(&numbers));
    }
}

void field_append_floats(const Field *field, RealList *list) {
    Message numbers = field_numbers(field, WIRE_FIXED32);
    while (message_size(&numbers) > 0) {
        LIST_PUSH(numbers.reader->work, *list, next_float(&numbers));
    }
}
