// Records laid end to end in bytes, each aligned, for this machine to read back.
#ifndef THIMBLE_COMPAT_TENSORRT_NETWORK_PACKING_H
#define THIMBLE_COMPAT_TENSORRT_NETWORK_PACKING_H

#include "builder/ir/work.h"

#include <string.h>

enum {
    RECORD_ALIGNMENT = 8
};

static inline size_t padded_record(size_t bytes) {
    return (bytes + RECORD_ALIGNMENT - 1) / RECORD_ALIGNMENT * RECORD_ALIGNMENT;
}

typedef struct RecordWriter {
    uint8_t *bytes; // NULL while they are only counted
    size_t size;
} RecordWriter;

// Returns where they go. NULL `bytes` leaves the writing to the caller.
static inline uint8_t *put_record(RecordWriter *writer, const void *bytes, size_t size) {
    uint8_t *place = writer->bytes ? writer->bytes + writer->size : NULL;
    if (place) {
        memset(place + size, 0, padded_record(size) - size);
    }
    if (place && bytes) {
        memcpy(place, bytes, size);
    }
    writer->size += padded_record(size);
    return place;
}

static inline void put_record_text(RecordWriter *writer, const char *text) {
    uint64_t size = strlen(text) + 1;
    put_record(writer, &size, sizeof size);
    put_record(writer, text, (size_t)size);
}

typedef struct RecordReader {
    Work *work;
    const uint8_t *next;
    size_t left; // a multiple of the alignment
} RecordReader;

static inline void require_whole_record(const RecordReader *reader, bool is_whole) {
    if (!is_whole) {
        work_fail(reader->work, THIMBLE_ERROR_ENGINE,
                  "the saved network is damaged, or from another release; build the engine again");
    }
}

static inline const void *take_record(RecordReader *reader, uint64_t count, size_t size) {
    require_whole_record(reader, size > 0 && count <= reader->left / size);
    const void *bytes = reader->next;
    reader->next += padded_record((size_t)count * size);
    reader->left -= padded_record((size_t)count * size);
    return bytes;
}

static inline const char *take_record_text(RecordReader *reader) {
    uint64_t size = *(const uint64_t *)take_record(reader, 1, sizeof size);
    const char *text = take_record(reader, size, 1);
    require_whole_record(reader, size > 0 && text[size - 1] == '\0');
    return text;
}

#endif
