#include "compat/tensorrt/batches.h"

#include "compat/tensorrt/profiles.h"
#include "compat/tensorrt/values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static thimble_type batch_type(thimble_type input_type) {
    bool is_given_as_it_is =
        input_type == THIMBLE_INT32 || input_type == THIMBLE_INT64 || input_type == THIMBLE_BOOL;
    return is_given_as_it_is ? input_type : THIMBLE_FLOAT32;
}

// Afterwards the batch starts with its elements in the input's type, as the builder wants them.
static void narrow_in_place(uint8_t *batch, size_t size, thimble_type type) {
    for (size_t i = 0; type != batch_type(type) && i < size / sizeof(float); i++) {
        float value = 0;
        memcpy(&value, batch + i * sizeof value, sizeof value);
        if (type == THIMBLE_UINT8) {
            batch[i] = (uint8_t)fminf(fmaxf(value, 0), UINT8_MAX);
        } else if (type == THIMBLE_INT8) {
            batch[i] = (uint8_t)(int8_t)fminf(fmaxf(value, INT8_MIN), INT8_MAX);
        } else {
            uint16_t bits =
                type == THIMBLE_FLOAT16 ? float_to_float16(value) : float_to_bfloat16(value);
            memcpy(batch + i * sizeof bits, &bits, sizeof bits);
        }
    }
}

static thimble_status read_sample(void *user, int sample, int input, thimble_tensor *tensor,
                                  thimble_error *error) {
    const Batches *batches = user;
    const Source *file = &batches->file.source;
    uint64_t offset = file->size / (uint64_t)batches->samples.count * (uint64_t)sample;
    for (int i = 0; i < input; i++) {
        offset += batches->sizes[i];
    }
    *tensor = batches->tensors[input];
    TRY(source_read(file, offset, (void *)tensor->data, batches->sizes[input], error));
    narrow_in_place((void *)tensor->data, batches->sizes[input], tensor->type);
    return THIMBLE_OK;
}

// As in TensorRT, a batch has the opt shapes of the calibration profile, or else of the first.
static thimble_status describe_inputs(Batches *batches, const thimble_builder *builder,
                                      const thimble_trt_config *config, thimble_error *error) {
    const thimble_trt_profile *profile = config->calibration_profile;
    profile = !profile && config->profile_count > 0 ? config->profiles : profile;
    int count = 0;
    const thimble_port *ports = thimble_builder_inputs(builder, &count);
    batches->tensors = calloc((size_t)count + 1, sizeof *batches->tensors);
    batches->names = (const char **)calloc((size_t)count + 1, sizeof *batches->names);
    batches->sizes = calloc((size_t)count + 1, sizeof *batches->sizes);
    batches->addresses = (void **)calloc((size_t)count + 1, sizeof *batches->addresses);
    if (!batches->tensors || !batches->names || !batches->sizes || !batches->addresses) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    batches->input_count = count;
    for (int i = 0; i < count; i++) {
        const thimble_shape_range *range = trt_find_range(profile, ports[i].name);
        const thimble_shape declared =
            trt_shape_at_batch(&ports[i], config->calibrator->batch_size);
        const thimble_shape *shape =
            range && !trt_has_batch_axis(&ports[i]) ? &range->opt : &declared;
        TRY(thimble_trt_check_type(ports[i].name, ports[i].type, error));
        if (!shape_is_known(shape)) {
            return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                        "the calibration profile has no shape for \"%s\"", ports[i].name);
        }
        size_t size = trt_byte_count(batch_type(ports[i].type), shape);
        void *room = size < SIZE_MAX / 2 ? malloc(size + 1) : NULL;
        if (!room) {
            return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory for a batch of \"%s\"",
                        ports[i].name);
        }
        batches->names[i] = ports[i].name;
        batches->sizes[i] = size;
        batches->tensors[i] = (thimble_tensor){ports[i].type, *shape, THIMBLE_HOST, room};
    }
    return THIMBLE_OK;
}

static thimble_status keep(Batches *batches, int input, int gpu, thimble_error *error) {
    const void *address = batches->addresses[input];
    size_t size = batches->sizes[input];
    if (!address && size > 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the calibrator gave no address for \"%s\"",
                    batches->names[input]);
    }
    if (thimble_gpu_locate(address) == THIMBLE_DEVICE) {
        void *copy = (void *)batches->tensors[input].data;
        TRY(batches->gpu ? THIMBLE_OK : thimble_gpu_open(gpu, &batches->gpu, error));
        TRY(thimble_gpu_download(batches->gpu, copy, address, size, THIMBLE_DEFAULT_STREAM, error));
        TRY(thimble_stream_synchronize(batches->gpu, THIMBLE_DEFAULT_STREAM, error));
        address = copy;
    }
    return temporary_file_append(&batches->file, address, size, error);
}

thimble_status batches_collect(Batches *batches, const thimble_builder *builder,
                               const thimble_trt_config *config, thimble_error *error) {
    const thimble_trt_calibrator *calibrator = config->calibrator;
    batches->samples = (thimble_samples){0, read_sample, batches};
    TRY(describe_inputs(batches, builder, config, error));
    TRY(temporary_file_open(&batches->file, error));
    while (calibrator->get_batch(calibrator->user, batches->input_count, batches->names,
                                 batches->sizes, batches->addresses)) {
        for (int i = 0; i < batches->input_count; i++) {
            TRY(keep(batches, i, config->gpu, error));
        }
        batches->samples.count++;
    }
    if (batches->samples.count == 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the calibrator has neither a cache nor a batch");
    }
    return THIMBLE_OK;
}

void batches_release(Batches *batches) {
    for (int i = 0; i < batches->input_count; i++) {
        free((void *)batches->tensors[i].data);
    }
    free(batches->tensors);
    free((void *)batches->names);
    free(batches->sizes);
    free((void *)batches->addresses);
    thimble_gpu_close(batches->gpu);
    temporary_file_close(&batches->file);
}
