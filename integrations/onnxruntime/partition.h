// Finds the groups of nodes that Thimble can run.
#ifndef THIMBLE_ONNXRUNTIME_PARTITION_H
#define THIMBLE_ONNXRUNTIME_PARTITION_H

#include "settings.h"

// Tells ONNX Runtime of each group.
thimble_status claim_groups(const ProviderSettings *settings, OfferedGraph *graph,
                            OrtEpGraphSupportInfo *support, thimble_error *error);
thimble_status claim_nodes(OrtEpGraphSupportInfo *support, const OrtNode *const *nodes,
                           size_t count, thimble_error *error);

#endif
