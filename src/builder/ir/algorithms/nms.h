// Non-maximum suppression.
#ifndef THIMBLE_BUILDER_IR_ALGORITHMS_NMS_H
#define THIMBLE_BUILDER_IR_ALGORITHMS_NMS_H

#include "builder/ir/algorithms/algorithm.h"

// A row of batch, class and box for each pick. The inputs and `most` are those of ALGORITHM_NMS.
Tensor *graph_nms(Tensor *const inputs[NMS_INPUTS], const Expr *most, bool is_centered);
// The same for corners, with `most` rows for each class whatever the data.
Tensor *graph_padded_nms(Tensor *const inputs[NMS_INPUTS], const Expr *candidates,
                         const Expr *most);

#endif
