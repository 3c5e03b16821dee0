// Generates what kernels/regions.cu needs.
#include "builder/targets/cuda/algorithms/algorithms.h"

enum {
    THREADS = 128
};

void cuda_lower_regions(const Lowering *lowering, const Node *node) {
    Graph *graph = lowering->graph;
    const Expr *const *arguments = node->opaque->arguments.items;
    Tensor *const *inputs = node->opaque->inputs.items;
    const Expr *results = shape_element_count(graph, &node->outputs[0]->shape);
    Kernel kernel = kernel_begin(lowering, node);
    kernel_assume_small(&kernel, results);
    kernel_assume_small(&kernel, expr_product(graph, arguments + REGIONS_HEIGHT, 3));
    kernel_define(&kernel, "IS_SUM", expr_is(arguments[REGIONS_POOLING], REGIONS_SUM));
    kernel_define(&kernel, "TAPS", expr_is(arguments[REGIONS_POOLING], REGIONS_PIXEL_MAX) ? 1 : 2);
    kernel_define_size(&kernel, "results", results);
    kernel_define_size(&kernel, "height", arguments[REGIONS_HEIGHT]);
    kernel_define_size(&kernel, "width", arguments[REGIONS_WIDTH]);
    kernel_define_size(&kernel, "channels", arguments[REGIONS_CHANNELS]);
    kernel_define_size(&kernel, "rows", arguments[REGIONS_ROWS]);
    kernel_define_size(&kernel, "columns", arguments[REGIONS_COLUMNS]);
    define_pointer(&kernel, "const float *image()", plain_operand(inputs[REGIONS_IMAGE]));
    define_pointer(&kernel, "const long long *pictures()", plain_operand(inputs[REGIONS_PICTURES]));
    define_pointer(&kernel, "const float *row_spans()", plain_operand(inputs[REGIONS_ROW_SPANS]));
    define_pointer(&kernel, "const float *column_spans()",
                   plain_operand(inputs[REGIONS_COLUMN_SPANS]));
    define_written_pointer(&kernel, "float *pooled()", node->outputs[0]);
    const Expr *blocks = expr_ceil_divide(results, expr_integer(graph, THREADS));
    kernel_launch(&kernel, &(KernelLaunch){"regions", node->opaque->name, blocks, THREADS});
}
