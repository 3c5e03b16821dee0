// A reader of the protobuf wire format that never passes the end of a message, and reads only the
// bytes that it is asked for: a field that is skipped stays in the file.
#ifndef THIMBLE_BUILDER_ONNX_PROTOBUF_H
#define THIMBLE_BUILDER_ONNX_PROTOBUF_H

#include "base/file.h"
#include "builder/ir/work.h"

typedef enum WireType {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5
} WireType;

// How much of an ONNX model has been seen, which decides what malformed bytes are blamed on.
typedef enum Evidence {
    EXPECTS_TENSOR = -1, // and no model
    SEEN_NOTHING,
    SEEN_VERSION,
    SEEN_GRAPH
} Evidence;

typedef struct Reader {
    Work *work;
    const Source *source;
    Evidence evidence;
    uint64_t buffer_offset;
    size_t buffer_size;
    uint8_t buffer[8192];
} Reader;

// The unread part of a message, a string or a packed array.
typedef struct Message {
    Reader *reader;
    uint64_t position;
    uint64_t end;
    int depth;
} Message;

typedef struct Field {
    uint64_t number;
    WireType wire_type;
    Message payload;
} Field;

typedef LIST(int64_t) IntegerList;
typedef LIST(double) RealList;

Message message_of_file(Reader *reader);
uint64_t message_size(const Message *message);
// Returns false at the end of the message.
bool message_next(Message *message, Field *field);
// The bits of the next varint or fixed-size number.
uint64_t message_number(Message *message, WireType wire_type);
_Noreturn void message_fail(const Message *message, const char *problem);

// Each of these fails if the field has another wire type.
int64_t field_integer(const Field *field);
double field_float(const Field *field);
const char *field_name(const Field *field); // a string with a lower limit
const char *field_string(const Field *field);
const char *field_text(const Field *field); // one that only the file's size limits
Message field_message(const Field *field);
// The numbers in a repeated field, whether it is packed or holds just one.
Message field_numbers(const Field *field, WireType wire_type);
void field_append_integers(const Field *field, IntegerList *list);
void field_append_floats(const Field *field, RealList *list);

#endif
