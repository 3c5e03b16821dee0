// A network as bytes: the calls that made it. Restoring makes them again, with all their checks.
#include "base/element.h"
#include "base/file.h"
#include "base/options.h"
#include "compat/tensorrt/network/network.h"
#include "compat/tensorrt/network/packing.h"

enum {
    SAVED_VERSION = 1
};

typedef struct SavedHeader {
    int32_t version;
    int32_t batch;
    int64_t has_int32_shapes;
} SavedHeader;

// The property's name and the value follow.
typedef struct SavedStatement {
    int32_t kind;
    int32_t part;
    int32_t index;
    int32_t type;
    uint64_t count;
} SavedStatement;

// ---- Saving ----

typedef struct Saving {
    thimble_trt_network *network;
    bool holds_model;
    const thimble_trt_sink *sink;
    Source model; // if it is open
    RecordWriter writer;
} Saving;

static void put_statement(Saving *saving, const Statement *statement) {
    Work *work = saving->network->work;
    thimble_trt_array value = statement->value;
    bool reads_file = statement->kind == STATEMENT_PARSE && !value.data && saving->holds_model;
    if (reads_file && !saving->writer.bytes) {
        work_check(work, source_open(&saving->model, statement->property, work_error(work)));
    }
    const SavedStatement saved = {statement->kind, statement->part, statement->index, value.type,
                                  reads_file ? saving->model.size : (uint64_t)value.count};
    put_record(&saving->writer, &saved, sizeof saved);
    put_record_text(&saving->writer, statement->property);
    uint8_t *place =
        put_record(&saving->writer, value.data, (size_t)saved.count * type_size(value.type));
    if (reads_file && place) {
        work_check(work, source_read(&saving->model, 0, place, saved.count, work_error(work)));
    }
}

static void put_all(Saving *saving) {
    const thimble_trt_network *network = saving->network;
    const SavedHeader header = {SAVED_VERSION, network->options.batch,
                                network->options.has_int32_shapes};
    saving->writer.size = 0;
    put_record(&saving->writer, &header, sizeof header);
    for (int i = 0; i < network->journal.count; i++) {
        const Statement *statement = network->journal.items[i];
        if (!statement->are_weights || !statement->is_replaced) {
            put_statement(saving, statement);
        }
    }
}

static void save(void *argument) {
    Saving *saving = argument;
    Work *work = saving->network->work;
    require_no_refusal(saving->network, work);
    if (saving->network->has_plugins) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED,
                  "a network with a plugin layer cannot be kept, as refitting needs it to be");
    }
    put_all(saving);
    saving->writer.bytes = saving->sink->allocate(saving->sink->user, saving->writer.size);
    if (!saving->writer.bytes) {
        work_fail(work, THIMBLE_ERROR_MEMORY, "out of memory for a copy of the network");
    }
    put_all(saving);
}

thimble_status thimble_trt_network_save(thimble_trt_network *network, bool holds_model,
                                        const thimble_trt_sink *sink, thimble_error *error) {
    CHECK_NOT_NULL(network, error);
    CHECK_NOT_NULL(sink, error);
    Saving saving = {network, holds_model, sink};
    thimble_status status = work_run(network->work, save, &saving, error);
    source_close(&saving.model);
    return status;
}

// ---- Restoring ----

typedef struct Restoring {
    thimble_trt_network *network;
    RecordReader reader;
} Restoring;

static void add_again(Restoring *restoring, const SavedStatement *saved, const int64_t *ids) {
    Work *work = restoring->network->work;
    require_whole_record(&restoring->reader,
                         saved->type == THIMBLE_INT64 && saved->count <= ANY_NUMBER_OF_INPUTS);
    int *inputs = WORK_NEW(work, int, (size_t)saved->count);
    for (uint64_t i = 0; i < saved->count; i++) {
        inputs[i] = (int)ids[i];
    }
    int layer = 0;
    work_check(work, thimble_trt_network_add(restoring->network,
                                             (thimble_trt_layer_type)saved->index, saved->part,
                                             inputs, (int)saved->count, &layer, work_error(work)));
}

static void restore(void *argument) {
    Restoring *restoring = argument;
    thimble_trt_network *network = restoring->network;
    const SavedHeader *header = take_record(&restoring->reader, 1, sizeof *header);
    require_whole_record(&restoring->reader, header->version == SAVED_VERSION &&
                                                 header->batch >= 0 &&
                                                 header->batch <= THIMBLE_TRT_EITHER_BATCH);
    network->batch = network->options.batch = (thimble_trt_batch)header->batch;
    network->options.has_int32_shapes = header->has_int32_shapes;
    while (restoring->reader.left > 0) {
        const SavedStatement *saved = take_record(&restoring->reader, 1, sizeof *saved);
        const char *name = take_record_text(&restoring->reader);
        thimble_type type = (thimble_type)saved->type;
        const thimble_trt_array value = {
            type, (int64_t)saved->count,
            take_record(&restoring->reader, saved->count, type_size(type))};
        if (saved->kind == STATEMENT_ADD) {
            add_again(restoring, saved, value.data);
        } else if (saved->kind == STATEMENT_PARSE) {
            parse_into_network(network, value.count ? value.data : NULL, (size_t)value.count,
                               name[0] ? name : NULL);
        } else {
            work_check(network->work,
                       thimble_trt_network_set(network, saved->part, name, saved->index, &value,
                                               work_error(network->work)));
        }
    }
}

thimble_status thimble_trt_network_restore(thimble_trt_network *network, const void *bytes,
                                           size_t size, thimble_error *error) {
    CHECK_NOT_NULL(network, error);
    CHECK_NOT_NULL(bytes, error);
    if (network->journal.count > 0 || ((uintptr_t)bytes | size) % RECORD_ALIGNMENT != 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "a network is restored into an empty one, from whole and aligned bytes");
    }
    return work_run(network->work, restore, &(Restoring){network, {network->work, bytes, size}},
                    error);
}
