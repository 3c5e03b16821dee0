// Walks the protobuf wire format of a file through a small window, skipping what it is not asked
// for. A failure is kept in the Wire, and ends every walk.
#ifndef THIMBLE_CLI_FILES_WIRE_H
#define THIMBLE_CLI_FILES_WIRE_H

#include "base/file.h"

typedef enum WireKind {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5
} WireKind;

// Set `source` and leave the rest zero.
typedef struct Wire {
    const Source *source;
    bool failed;
    uint64_t window_start;
    size_t window_size;
    uint8_t window[4096];
} Wire;

// The part of a message that is still to be read.
typedef struct Span {
    uint64_t start;
    uint64_t end;
} Span;

typedef struct Field {
    uint64_t number;
    WireKind kind;
    uint64_t value; // unless the kind is WIRE_BYTES
    Span payload;   // the encoded value, so a lone number reads like a packed list of one
} Field;

// Each returns false at the end of the span, or on a failure.
bool wire_next_field(Wire *wire, Span *message, Field *field);
bool wire_next_number(Wire *wire, Span *list, WireKind kind, uint64_t *value);

// Returns false if the text does not fit.
bool wire_text(Wire *wire, Span span, char *text, size_t capacity);

#endif
