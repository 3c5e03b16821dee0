// The container: a header, a table, and the sections. See docs/internals/engine-format.md.
#ifndef THIMBLE_FORMAT_ENGINE_FILE_H
#define THIMBLE_FORMAT_ENGINE_FILE_H

#include "base/file.h"

typedef enum SectionKind {
    SECTION_CODE,
    SECTION_WEIGHTS,
    SECTION_STREAM,
    SECTION_PLAN,
    SECTION_KIND_COUNT
} SectionKind;

enum {
    ENGINE_FORMAT_VERSION = 2,
    ENGINE_PREAMBLE_BYTES = 32,
    SECTION_ENTRY_BYTES = 24,
    ENGINE_HEADER_BYTES = ENGINE_PREAMBLE_BYTES + SECTION_KIND_COUNT * SECTION_ENTRY_BYTES,
    SECTION_ALIGNMENT = 256,
    IMAGE_ALIGNMENT = 16
};

typedef struct Section {
    uint64_t offset;
    uint64_t size;
    uint32_t checksum;
} Section;

typedef struct EngineHeader {
    uint64_t file_size;
    uint32_t version; // as read; a header is always written in the newest
    Section sections[SECTION_KIND_COUNT];
} EngineHeader;

void engine_header_encode(const EngineHeader *header, uint8_t bytes[ENGINE_HEADER_BYTES]);
// If the source is not an engine, the message says what it is and what to do with it.
thimble_status engine_header_read(const Source *source, EngineHeader *header, thimble_error *error);

// Compares the checksum of a section, as it was read, with the header's.
thimble_status engine_section_verify(const Source *source, const EngineHeader *header,
                                     SectionKind kind, uint32_t checksum, thimble_error *error);
// Reads a section in small pieces and verifies it, so that none of it becomes resident.
thimble_status engine_section_scan(const Source *source, const EngineHeader *header,
                                   SectionKind kind, thimble_error *error);
// Maps a section and verifies it.
thimble_status engine_section_map(const Source *source, const EngineHeader *header,
                                  SectionKind kind, Mapping *mapping, thimble_error *error);

// Reports a damaged engine, with the remedy. Always returns THIMBLE_ERROR_ENGINE.
thimble_status engine_is_damaged(const Source *source, const char *cause, thimble_error *error);

#endif
