// From a whole network to the model that is built.
#ifndef THIMBLE_COMPAT_TENSORRT_NETWORK_MODEL_H
#define THIMBLE_COMPAT_TENSORRT_NETWORK_MODEL_H

#include "builder/ir/work.h"

#include <thimble/trt_network.h>

typedef struct NetworkModel {
    Work *work;               // holds the builder, and the constants that the layers needed
    thimble_builder *builder; // with the inputs' types, and no other choices
    int64_t max_batch;        // 0 unless the batch is implicit
} NetworkModel;

// Close it, even after a failure. `max_batch_size` counts only with an implicit batch.
thimble_status network_model_open(NetworkModel *model, thimble_trt_network *network,
                                  int max_batch_size, thimble_error *error);
void network_model_close(NetworkModel *model);

#endif
