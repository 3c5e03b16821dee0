#include "format/engine_writer.h"

#include "format/bytes.h"
#include "format/checksum.h"
#include "format/engine_file.h"
#include "format/plan_check.h"
#include "format/plan_encoding.h"

#include <stdlib.h>
#include <string.h>

enum {
    // Weights are mapped, so they start on a page.
    WEIGHTS_SECTION_ALIGNMENT = 4096,
    // Linux caches a file in the pieces in which it was written, and maps those of this size as
    // huge pages. A matmul that waits for its weights is then up to a third faster.
    PIECE_BYTES = 2 << 20
};

struct EngineWriter {
    OutputFile file;
    EngineHeader header;
    SectionKind current; // sections are written in the order of their kinds
    bool is_sealed;
    uint64_t piece_offset;
    size_t piece_size;
    uint8_t piece[PIECE_BYTES];
};

static thimble_status out_of_memory(thimble_error *error) {
    return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory while writing the engine");
}

thimble_status engine_writer_open(const char *path, EngineWriter **writer, thimble_error *error) {
    *writer = calloc(1, sizeof **writer);
    if (!*writer) {
        return out_of_memory(error);
    }
    (*writer)->header.sections[SECTION_CODE].offset =
        align_up(ENGINE_HEADER_BYTES, SECTION_ALIGNMENT);
    thimble_status status = output_file_open(&(*writer)->file, path, error);
    if (status != THIMBLE_OK) {
        free(*writer);
        *writer = NULL;
    }
    return status;
}

static void advance_to(EngineWriter *writer, SectionKind kind) {
    while (writer->current < kind) {
        const Section *finished = &writer->header.sections[writer->current];
        writer->current++;
        bool is_mapped = writer->current == SECTION_WEIGHTS;
        writer->header.sections[writer->current].offset =
            align_up(finished->offset + finished->size,
                     is_mapped ? WEIGHTS_SECTION_ALIGNMENT : SECTION_ALIGNMENT);
    }
}

static thimble_status write_piece(EngineWriter *writer, thimble_error *error) {
    size_t size = writer->piece_size;
    writer->piece_size = 0;
    return output_file_write(&writer->file, writer->piece_offset, writer->piece, size, error);
}

static thimble_status write_in_pieces(EngineWriter *writer, uint64_t offset, const uint8_t *bytes,
                                      size_t size, thimble_error *error) {
    for (size_t done = 0, count = 0; done < size; done += count, offset += count) {
        if (offset != writer->piece_offset + writer->piece_size || offset % PIECE_BYTES == 0) {
            TRY(write_piece(writer, error));
            writer->piece_offset = offset;
        }
        count = smaller_of(size - done, PIECE_BYTES - offset % PIECE_BYTES);
        memcpy(writer->piece + writer->piece_size, bytes + done, count);
        writer->piece_size += count;
    }
    return THIMBLE_OK;
}

static thimble_status append(EngineWriter *writer, const void *bytes, size_t size,
                             thimble_error *error) {
    Section *section = &writer->header.sections[writer->current];
    TRY(write_in_pieces(writer, section->offset + section->size, bytes, size, error));
    section->size += size;
    section->checksum = checksum_extend(section->checksum, bytes, size);
    return THIMBLE_OK;
}

// Writes at `offset` within a section, after zeros up to there.
static thimble_status write_in_section(EngineWriter *writer, SectionKind kind, uint64_t offset,
                                       const void *bytes, size_t size, thimble_error *error) {
    static const uint8_t zeros[WEIGHT_ALIGNMENT];
    const Section *section = &writer->header.sections[kind];
    if (writer->current > kind || offset < section->size) {
        return FAIL(error, THIMBLE_ERROR_INTERNAL, "the engine's parts were written out of order");
    }
    advance_to(writer, kind);
    while (section->size < offset) {
        TRY(append(writer, zeros, smaller_of(offset - section->size, sizeof zeros), error));
    }
    return append(writer, bytes, size, error);
}

thimble_status engine_writer_add_code(EngineWriter *writer, const void *bytes, size_t size,
                                      PlanImage *image, thimble_error *error) {
    uint64_t offset = align_up(writer->header.sections[SECTION_CODE].size, IMAGE_ALIGNMENT);
    *image = (PlanImage){.offset = offset, .size = size};
    return write_in_section(writer, SECTION_CODE, offset, bytes, size, error);
}

thimble_status engine_writer_add_weights(EngineWriter *writer, uint64_t offset, const void *bytes,
                                         size_t size, thimble_error *error) {
    return write_in_section(writer, SECTION_WEIGHTS, offset, bytes, size, error);
}

thimble_status engine_writer_add_streamed(EngineWriter *writer, uint64_t offset, const void *bytes,
                                          size_t size, thimble_error *error) {
    return write_in_section(writer, SECTION_STREAM, offset, bytes, size, error);
}

// A plan that the loader would refuse is better reported now, as the builder's fault.
static thimble_status check_plan(const EngineWriter *writer, const Plan *plan,
                                 thimble_error *error) {
    uint64_t *repeat_masks = calloc((size_t)plan->size_count + 1, sizeof *repeat_masks);
    if (!repeat_masks) {
        return out_of_memory(error);
    }
    thimble_error fault;
    thimble_status status = plan_check(plan, &writer->header, repeat_masks, &fault);
    free(repeat_masks);
    if (status != THIMBLE_OK) {
        return FAIL(error, THIMBLE_ERROR_INTERNAL, "the builder made an invalid plan: %s",
                    fault.message);
    }
    return THIMBLE_OK;
}

static thimble_status write_plan(EngineWriter *writer, const Plan *plan, thimble_error *error) {
    size_t size = plan_encode(plan, NULL);
    uint8_t *bytes = malloc(size);
    if (!bytes) {
        return out_of_memory(error);
    }
    plan_encode(plan, bytes);
    thimble_status status = write_in_section(writer, SECTION_PLAN, 0, bytes, size, error);
    free(bytes);
    return status;
}

thimble_status engine_writer_seal(EngineWriter *writer, const Plan *plan, int *descriptor,
                                  thimble_error *error) {
    writer->is_sealed = false;
    TRY(check_plan(writer, plan, error));
    Section *last = &writer->header.sections[SECTION_PLAN];
    *last = (Section){.offset = last->offset};
    TRY(write_plan(writer, plan, error));
    TRY(write_piece(writer, error));

    writer->header.file_size = last->offset + last->size;
    TRY(output_file_truncate(&writer->file, writer->header.file_size, error));
    uint8_t header[ENGINE_HEADER_BYTES];
    engine_header_encode(&writer->header, header);
    TRY(output_file_write(&writer->file, 0, header, sizeof header, error));
    writer->is_sealed = true;
    *descriptor = writer->file.descriptor;
    return THIMBLE_OK;
}

thimble_status engine_writer_commit(EngineWriter *writer, thimble_error *error) {
    if (!writer->is_sealed) {
        return FAIL(error, THIMBLE_ERROR_INTERNAL, "the engine was committed without a plan");
    }
    writer->is_sealed = false;
    return output_file_commit(&writer->file, true, error);
}

thimble_status engine_writer_finish(EngineWriter *writer, const Plan *plan, thimble_error *error) {
    int descriptor = 0;
    TRY(engine_writer_seal(writer, plan, &descriptor, error));
    return engine_writer_commit(writer, error);
}

void engine_writer_close(EngineWriter *writer) {
    if (writer) {
        output_file_discard(&writer->file);
        free(writer);
    }
}
