// A calibrator gives each batch once, and the builder reads it again. So they go to a file.
#ifndef THIMBLE_COMPAT_TENSORRT_BATCHES_H
#define THIMBLE_COMPAT_TENSORRT_BATCHES_H

#include "base/temporary.h"

#include <thimble/trt_builder.h>

// A zeroed one is empty. The arrays are by input.
typedef struct Batches {
    thimble_samples samples;
    int input_count;
    thimble_tensor *tensors; // each with room for one batch
    const char **names;
    size_t *sizes; // as the calibrator gives them
    void **addresses;
    thimble_gpu *gpu;
    TemporaryFile file;
} Batches;

// The builder must have its choices. Release the batches even after a failure, and do not move
// them.
thimble_status batches_collect(Batches *batches, const thimble_builder *builder,
                               const thimble_trt_config *config, thimble_error *error);
void batches_release(Batches *batches);

#endif
