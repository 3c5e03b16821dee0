#include "format/engine_file.h"

#include "format/bytes.h"
#include "format/checksum.h"

#include <inttypes.h>
#include <string.h>

// The preamble is the same in every version, so that damage and a newer version can be told apart.
enum {
    AT_VERSION = 8,
    AT_CHECKSUM = 12,
    AT_FILE_SIZE = 16,
    AT_SECTION_COUNT = 24,

    ENTRY_AT_CHECKSUM = 4,
    ENTRY_AT_OFFSET = 8,
    ENTRY_AT_SIZE = 16,

    TAG_BYTES = 4,
    MAX_SECTIONS = 64,
    SCAN_WINDOW_BYTES = 32 * 1024
};

static const char MAGIC[8] = "THIMBLE";

static const struct {
    const char *tag;
    const char *mismatch;
} SECTIONS[SECTION_KIND_COUNT] = {
    [SECTION_CODE] = {"CODE", "its GPU code does not match its checksum"},
    [SECTION_WEIGHTS] = {"WGHT", "its weights do not match their checksum"},
    [SECTION_STREAM] = {"STRM", "its streamed weights do not match their checksum"},
    [SECTION_PLAN] = {"PLAN", "its plan does not match its checksum"},
};

static uint32_t header_checksum(const uint8_t *bytes, size_t size) {
    uint32_t checksum = checksum_extend(0, bytes, AT_CHECKSUM);
    return checksum_extend(checksum, bytes + AT_FILE_SIZE, size - AT_FILE_SIZE);
}

void engine_header_encode(const EngineHeader *header, uint8_t bytes[ENGINE_HEADER_BYTES]) {
    memset(bytes, 0, ENGINE_HEADER_BYTES);
    memcpy(bytes, MAGIC, sizeof MAGIC);
    store_u32(bytes + AT_VERSION, ENGINE_FORMAT_VERSION);
    store_u64(bytes + AT_FILE_SIZE, header->file_size);
    store_u32(bytes + AT_SECTION_COUNT, SECTION_KIND_COUNT);
    for (size_t kind = 0; kind < SECTION_KIND_COUNT; kind++) {
        uint8_t *entry = bytes + ENGINE_PREAMBLE_BYTES + kind * SECTION_ENTRY_BYTES;
        memcpy(entry, SECTIONS[kind].tag, TAG_BYTES);
        store_u32(entry + ENTRY_AT_CHECKSUM, header->sections[kind].checksum);
        store_u64(entry + ENTRY_AT_OFFSET, header->sections[kind].offset);
        store_u64(entry + ENTRY_AT_SIZE, header->sections[kind].size);
    }
    store_u32(bytes + AT_CHECKSUM, header_checksum(bytes, ENGINE_HEADER_BYTES));
}

thimble_status engine_is_damaged(const Source *source, const char *cause, thimble_error *error) {
    return FAIL(error, THIMBLE_ERROR_ENGINE, "%s is damaged: %s. Copy it again, or rebuild it",
                source->name, cause);
}

static bool starts_with(const uint8_t *bytes, size_t size, const char *prefix) {
    return size >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

// A ModelProto opens with its IR version, a small number in field 1, and then a later field.
static bool looks_like_onnx(const uint8_t *bytes, size_t size) {
    if (size < 3 || bytes[0] != 0x08 || bytes[1] == 0 || bytes[1] > 64) {
        return false;
    }
    int field = bytes[2] >> 3;
    return field >= 2 && field <= 8;
}

static thimble_status refuse_other_file(const Source *source, const uint8_t *bytes, size_t size,
                                        thimble_error *error) {
    const char *verdict = "is not a Thimble engine. Make one from an ONNX model with "
                          "`thimble build`";
    if (size == 0) {
        verdict = "is empty. Copy it again, or rebuild it";
    } else if (starts_with(bytes, size, "ptrt") || starts_with(bytes, size, "ftrt")) {
        verdict = "is a TensorRT engine, which only TensorRT can load. Build a Thimble engine from "
                  "the same ONNX model with `thimble build`";
    } else if (starts_with(bytes, size, "version https://git-lfs")) {
        verdict = "is a Git LFS pointer, not the engine itself. Fetch it with `git lfs pull`";
    } else if (looks_like_onnx(bytes, size)) {
        verdict = "is an ONNX model, not an engine. Compile it first with "
                  "`thimble build`";
    }
    return FAIL(error, THIMBLE_ERROR_ENGINE, "%s %s", source->name, verdict);
}

static thimble_status refuse_cut_header(const Source *source, thimble_error *error) {
    return FAIL(error, THIMBLE_ERROR_ENGINE,
                "%s is cut short: it ends inside its header, after %" PRIu64
                " bytes. Copy it again, or rebuild it",
                source->name, source->size);
}

static thimble_status read_entry(const Source *source, const uint8_t *entry, EngineHeader *header,
                                 thimble_error *error) {
    Section section = {.offset = load_u64(entry + ENTRY_AT_OFFSET),
                       .size = load_u64(entry + ENTRY_AT_SIZE),
                       .checksum = load_u32(entry + ENTRY_AT_CHECKSUM)};
    if (section.offset == 0 || section.offset % SECTION_ALIGNMENT != 0 ||
        section.offset > header->file_size || section.size > header->file_size - section.offset) {
        return engine_is_damaged(source, "a section is out of place", error);
    }
    for (int kind = 0; kind < SECTION_KIND_COUNT; kind++) {
        if (memcmp(entry, SECTIONS[kind].tag, TAG_BYTES) == 0) {
            if (header->sections[kind].offset != 0) {
                return engine_is_damaged(source, "a section appears twice", error);
            }
            header->sections[kind] = section;
            return THIMBLE_OK;
        }
    }
    if (entry[0] >= 'a' && entry[0] <= 'z') {
        return THIMBLE_OK; // an optional section from a later release
    }
    return FAIL(error, THIMBLE_ERROR_ENGINE,
                "%s has a section that Thimble " THIMBLE_VERSION " does not know. Upgrade "
                "Thimble, or rebuild the engine with this version",
                source->name);
}

static thimble_status read_table(const Source *source, const uint8_t *bytes, EngineHeader *header,
                                 thimble_error *error) {
    *header = (EngineHeader){.file_size = load_u64(bytes + AT_FILE_SIZE),
                             .version = load_u32(bytes + AT_VERSION)};
    if (source->size < header->file_size) {
        return FAIL(error, THIMBLE_ERROR_ENGINE,
                    "%s is cut short: it has %" PRIu64 " of its %" PRIu64
                    " bytes. Copy it again, or rebuild it",
                    source->name, source->size, header->file_size);
    }
    for (size_t i = 0; i < load_u32(bytes + AT_SECTION_COUNT); i++) {
        const uint8_t *entry = bytes + ENGINE_PREAMBLE_BYTES + i * SECTION_ENTRY_BYTES;
        TRY(read_entry(source, entry, header, error));
    }
    for (int kind = 0; kind < SECTION_KIND_COUNT; kind++) {
        if (header->sections[kind].offset == 0) {
            return engine_is_damaged(source, "a section is missing", error);
        }
    }
    return THIMBLE_OK;
}

thimble_status engine_header_read(const Source *source, EngineHeader *header,
                                  thimble_error *error) {
    uint8_t bytes[ENGINE_PREAMBLE_BYTES + MAX_SECTIONS * SECTION_ENTRY_BYTES] = {0};
    size_t size = smaller_of(source->size, sizeof bytes);
    if (size > 0) {
        TRY(source_read(source, 0, bytes, size, error));
    }
    if (size == 0 || memcmp(bytes, MAGIC, smaller_of(size, sizeof MAGIC)) != 0) {
        return refuse_other_file(source, bytes, size, error);
    }

    size_t section_count = load_u32(bytes + AT_SECTION_COUNT);
    if (section_count > MAX_SECTIONS) {
        return engine_is_damaged(source, "its header lists too many sections", error);
    }
    size_t header_size = ENGINE_PREAMBLE_BYTES + section_count * SECTION_ENTRY_BYTES;
    if (size < header_size) {
        return refuse_cut_header(source, error);
    }
    if (header_checksum(bytes, header_size) != load_u32(bytes + AT_CHECKSUM)) {
        return engine_is_damaged(source, "its header does not match its checksum", error);
    }

    uint32_t version = load_u32(bytes + AT_VERSION);
    if (version == 0) {
        return engine_is_damaged(source, "it has no format version", error);
    }
    if (version > ENGINE_FORMAT_VERSION) {
        return FAIL(error, THIMBLE_ERROR_ENGINE,
                    "%s was made by a newer Thimble: it has format %" PRIu32 ", and Thimble %s "
                    "reads up to %d. Upgrade Thimble, or rebuild the engine with this version",
                    source->name, version, THIMBLE_VERSION, ENGINE_FORMAT_VERSION);
    }
    return read_table(source, bytes, header, error);
}

thimble_status engine_section_verify(const Source *source, const EngineHeader *header,
                                     SectionKind kind, uint32_t checksum, thimble_error *error) {
    if (checksum != header->sections[kind].checksum) {
        return engine_is_damaged(source, SECTIONS[kind].mismatch, error);
    }
    return THIMBLE_OK;
}

thimble_status engine_section_scan(const Source *source, const EngineHeader *header,
                                   SectionKind kind, thimble_error *error) {
    const Section *section = &header->sections[kind];
    uint8_t window[SCAN_WINDOW_BYTES];
    uint32_t checksum = 0;
    for (uint64_t done = 0; done < section->size; done += sizeof window) {
        size_t size = smaller_of(section->size - done, sizeof window);
        TRY(source_read(source, section->offset + done, window, size, error));
        checksum = checksum_extend(checksum, window, size);
    }
    return engine_section_verify(source, header, kind, checksum, error);
}

thimble_status engine_section_map(const Source *source, const EngineHeader *header,
                                  SectionKind kind, Mapping *mapping, thimble_error *error) {
    const Section *section = &header->sections[kind];
    *mapping = (Mapping){0};
    if (section->size > 0) {
        TRY(source_map(source, section->offset, section->size, mapping, error));
    }
    uint32_t checksum = checksum_extend(0, mapping->bytes, section->size);
    thimble_status status = engine_section_verify(source, header, kind, checksum, error);
    if (status != THIMBLE_OK) {
        mapping_close(mapping);
        *mapping = (Mapping){0};
    }
    return status;
}
