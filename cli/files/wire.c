#include "files/wire.h"

static uint8_t next_byte(Wire *wire, Span *span) {
    if (wire->failed || span->start >= span->end) {
        wire->failed = true;
        return 0;
    }
    uint64_t offset = span->start++;
    if (offset < wire->window_start || offset - wire->window_start >= wire->window_size) {
        uint64_t left = wire->source->size - offset;
        wire->window_start = offset;
        wire->window_size = left < sizeof wire->window ? (size_t)left : sizeof wire->window;
        wire->failed =
            source_read(wire->source, offset, wire->window, wire->window_size, NULL) != THIMBLE_OK;
    }
    return wire->window[offset - wire->window_start];
}

static uint64_t next_varint(Wire *wire, Span *span) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = next_byte(wire, span);
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            return value;
        }
    }
    wire->failed = true;
    return 0;
}

static uint64_t next_fixed(Wire *wire, Span *span, int bits) {
    uint64_t value = 0;
    for (int shift = 0; shift < bits; shift += 8) {
        value |= (uint64_t)next_byte(wire, span) << shift;
    }
    return value;
}

static uint64_t next_number(Wire *wire, Span *span, WireKind kind) {
    switch (kind) {
    case WIRE_VARINT:
        return next_varint(wire, span);
    case WIRE_FIXED32:
        return next_fixed(wire, span, 32);
    case WIRE_FIXED64:
        return next_fixed(wire, span, 64);
    default:
        wire->failed = true;
        return 0;
    }
}

bool wire_next_number(Wire *wire, Span *list, WireKind kind, uint64_t *value) {
    if (list->start >= list->end) {
        return false;
    }
    *value = next_number(wire, list, kind);
    return !wire->failed;
}

bool wire_next_field(Wire *wire, Span *message, Field *field) {
    uint64_t key = 0;
    if (!wire_next_number(wire, message, WIRE_VARINT, &key)) {
        return false;
    }
    *field = (Field){.number = key >> 3, .kind = (WireKind)(key & 7)};
    if (field->kind == WIRE_BYTES) {
        uint64_t length = next_varint(wire, message);
        wire->failed |= length > message->end - message->start;
        field->payload.start = message->start;
        message->start += wire->failed ? 0 : length;
    } else {
        field->payload.start = message->start;
        field->value = next_number(wire, message, field->kind);
    }
    field->payload.end = message->start;
    return !wire->failed;
}

bool wire_text(Wire *wire, Span span, char *text, size_t capacity) {
    if (span.end - span.start >= capacity) {
        return false;
    }
    while (span.start < span.end && !wire->failed) {
        *text++ = (char)next_byte(wire, &span);
    }
    *text = '\0';
    return !wire->failed;
}
