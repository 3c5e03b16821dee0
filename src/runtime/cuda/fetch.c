#include "runtime/cuda/fetch.h"

#include "base/pages.h"

enum {
    // Large enough to dwarf the cost of queueing a copy, small enough for a tight budget.
    MAX_SLOT_BYTES = 128 << 10,
    SLOT_ALIGNMENT = 4096,
    ROWS_AT_ONCE = 512
};

static const char COPYING[] = "copy streamed weights to the device";

Staging staging_carve(const thimble_engine *engine, Carver *carver) {
    Staging staging = {0};
    if (engine_streams(engine)) {
        uint64_t streamed = engine->header.sections[SECTION_STREAM].size;
        staging.slot_bytes = smaller_of(align_up(streamed, SLOT_ALIGNMENT), MAX_SLOT_BYTES);
        uint8_t *room = CARVE(carver, uint8_t, STAGING_SLOTS * staging.slot_bytes + SLOT_ALIGNMENT);
        staging.slots = (uint8_t *)align_up((uintptr_t)room, SLOT_ALIGNMENT);
        staging.rows = CARVE(carver, int64_t, ROWS_AT_ONCE);
    }
    return staging;
}

// Pinning saves the driver a copy of its own, and lets the call return at once. Older Jetsons
// cannot do it, and pages that hold anything else must be left alone.
static void try_to_pin(Staging *staging, const thimble_engine *engine) {
    size_t bytes = STAGING_SLOTS * staging->slot_bytes;
    bool has_own_pages = ((uintptr_t)staging->slots | bytes) % page_size() == 0;
    staging->is_pinned = has_own_pages && engine->gpu.driver->cuMemHostRegister_v2(
                                              staging->slots, bytes, 0) == CUDA_OK;
    log_message(&engine->logger, THIMBLE_LOG_VERBOSE, "streaming weights through %s of %s memory",
                size_text((int64_t)bytes).text, staging->is_pinned ? "pinned" : "pageable");
}

thimble_status staging_start(Staging *staging, const thimble_engine *engine, thimble_error *error) {
    const CudaDriver *driver = engine->gpu.driver;
    if (!engine_streams(engine)) {
        return THIMBLE_OK;
    }
    for (int slot = 0; slot < STAGING_SLOTS; slot++) {
        CudaEvent event = NULL;
        TRY(cuda_check(driver, driver->cuEventCreate(&event, CUDA_EVENT_NO_TIMING),
                       "create an event", error));
        staging->copied[slot] = event;
    }
    try_to_pin(staging, engine);
    return THIMBLE_OK;
}

void staging_stop(Staging *staging, const CudaDriver *driver) {
    if (staging->is_pinned) {
        driver->cuMemHostUnregister(staging->slots);
    }
    for (int slot = 0; slot < STAGING_SLOTS; slot++) {
        if (staging->copied[slot]) {
            driver->cuEventDestroy_v2(staging->copied[slot]);
        }
    }
}

typedef struct Transfer {
    Staging *staging;
    const thimble_engine *engine;
    const PlanStep *step;
    CudaStream stream;
} Transfer;

// `piece` is part of the section; or, for a fetch of rows, of the rows in the staging.
static thimble_status send_piece(const Transfer *transfer, StreamRange piece, CudaAddress to,
                                 thimble_error *error) {
    Staging *staging = transfer->staging;
    const CudaDriver *driver = transfer->engine->gpu.driver;
    uint8_t *slot = staging->slots + (size_t)staging->next_slot * staging->slot_bytes;
    CudaEvent copied = staging->copied[staging->next_slot];
    staging->next_slot = (staging->next_slot + 1) % STAGING_SLOTS;

    TRY(cuda_check(driver, driver->cuEventSynchronize(copied), COPYING, error));
    if (transfer->step->kind == STEP_FETCH_ROWS) {
        TRY(stream_read_rows(transfer->engine, transfer->step, staging->rows, piece.offset,
                             piece.size, slot, error));
    } else {
        TRY(stream_read(transfer->engine, piece, slot, error));
    }
    TRY(cuda_check(driver, driver->cuMemcpyHtoDAsync_v2(to, slot, piece.size, transfer->stream),
                   COPYING, error));
    return cuda_check(driver, driver->cuEventRecord(copied, transfer->stream), COPYING, error);
}

static thimble_status send(const Transfer *transfer, StreamRange range, CudaAddress to,
                           thimble_error *error) {
    size_t slot_bytes = transfer->staging->slot_bytes;
    for (uint64_t i = 0; i * slot_bytes < range.size; i++) {
        TRY(send_piece(transfer, stream_piece(range, slot_bytes, i), to + i * slot_bytes, error));
    }
    return THIMBLE_OK;
}

static thimble_status send_rows(const Transfer *transfer, CudaAddress list, uint64_t count,
                                CudaAddress to, thimble_error *error) {
    static const char action[] = "read row numbers from the device";
    const CudaDriver *driver = transfer->engine->gpu.driver;
    uint64_t row_bytes = transfer->step->row_bytes;
    for (uint64_t done = 0; done < count; done += ROWS_AT_ONCE) {
        uint64_t rows = smaller_of(count - done, ROWS_AT_ONCE);
        CudaResult result =
            driver->cuMemcpyDtoHAsync_v2(transfer->staging->rows, list + done * sizeof(int64_t),
                                         rows * sizeof(int64_t), transfer->stream);
        TRY(cuda_check(driver, result, action, error));
        TRY(cuda_check(driver, driver->cuStreamSynchronize(transfer->stream), action, error));
        TRY(send(transfer, (StreamRange){0, rows * row_bytes}, to + done * row_bytes, error));
    }
    return THIMBLE_OK;
}

thimble_status cuda_fetch(Staging *staging, const Launch *launch, CudaStream stream,
                          thimble_error *error) {
    const thimble_context *context = launch->context;
    const PlanStep *step = launch->step;
    Transfer transfer = {staging, context->engine, step, stream};
    CudaAddress to = (uintptr_t)context->addresses[step->operands[0]];
    if (step->kind == STEP_FETCH_ROWS) {
        return send_rows(&transfer, (uintptr_t)context->addresses[step->operands[1]],
                         geometry_listed_rows(&context->geometry, step), to, error);
    }
    StreamRange range = {step->stream_offset, context->geometry.buffer_bytes[step->operands[0]]};
    stream_prefetch(context->engine,
                    lookahead_advance(&staging->lookahead, context->engine, range));
    return send(&transfer, range, to, error);
}
