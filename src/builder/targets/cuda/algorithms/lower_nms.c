// Generates the launches of kernels/nms.cu, around a sort of the candidates.
#include "builder/targets/cuda/algorithms/lower_sort.h"

enum {
    THREADS = 512,
    TEAMS = THREADS / 16, // these three are as in the kernel
    RECORD = 16,
    TILE_BYTES = THREADS * (THREADS / 8 + 24) + 256,
    NOTED_FOR_EACH_PICK = 8, // the sweep seldom goes further before it reaches the limit
    JOINING_THREADS = 128,
    MOST_JOINING_BLOCKS = 1024
};

typedef struct Suppression {
    const Lowering *lowering;
    const Node *node;
    const Expr *const *arguments;
    Tensor *const *inputs;
    const Expr *lists;
    const Expr *noted;
    Tensor *counts;
    Tensor *order;
    Tensor *rivals; // NULL if none are ever noted
    Tensor *kept_counts;
    Tensor *kept;
} Suppression;

static const char *input_name(Kernel *kernel, const Suppression *nms, int input) {
    return kernel_tensor(kernel, plain_operand(nms->inputs[input]));
}

static Kernel begin_pass(const Suppression *nms, const char *pass) {
    Kernel kernel = kernel_begin(nms->lowering, nms->node);
    kernel_define_as(&kernel, "NmsPass", "pass", pass);
    kernel_define(&kernel, "IS_CENTERED", expr_is(nms->arguments[NMS_IS_CENTERED], 1));
    kernel_define_size(&kernel, "classes", nms->arguments[NMS_CLASSES]);
    kernel_define_size(&kernel, "length", nms->arguments[NMS_LENGTH]);
    kernel_assume_small(&kernel, expr_multiply(nms->lists, nms->arguments[NMS_LENGTH]));
    return kernel;
}

static void define_candidates(Kernel *kernel, const Suppression *nms) {
    define_written_pointer(kernel, "int *counts()", nms->counts);
    define_written_pointer(kernel, "int *order()", nms->order);
}

static void define_kept(Kernel *kernel, const Suppression *nms) {
    kernel_define_size(kernel, "most", nms->arguments[NMS_MOST]);
    define_written_pointer(kernel, "int *kept_counts()", nms->kept_counts);
    define_written_pointer(kernel, "int *kept()", nms->kept);
}

static Kernel begin_comparing(const Suppression *nms, const char *pass) {
    Kernel kernel = begin_pass(nms, pass);
    define_candidates(&kernel, nms);
    kernel_define_size(&kernel, "candidates", nms->arguments[NMS_CANDIDATES]);
    kernel_define_size(&kernel, "noted", nms->noted);
    kernel_assume_small(&kernel, expr_times(expr_multiply(nms->lists, nms->noted), RECORD));
    define_written_pointer(&kernel, "int *rivals()", nms->rivals);
    define_pointer(&kernel, "const float *boxes()", nms->inputs[NMS_BOXES]);
    define_method(&kernel, "float iou_threshold()", "return *%s;",
                  input_name(&kernel, nms, NMS_IOU_THRESHOLD));
    return kernel;
}

static void lower_filter(const Suppression *nms) {
    Kernel kernel = begin_pass(nms, "FILTER_SCORES");
    define_candidates(&kernel, nms);
    define_pointer(&kernel, "const float *scores()", nms->inputs[NMS_SCORES]);
    if (nms->inputs[NMS_SCORE_THRESHOLD]) {
        define_method(&kernel, "bool passes(float score)", "return score > *%s;",
                      input_name(&kernel, nms, NMS_SCORE_THRESHOLD));
    } else {
        define_method(&kernel, "bool passes(float score)", "return score == score;");
    }
    kernel_launch(&kernel, &(KernelLaunch){"nms", "nms, filter", nms->lists, THREADS, sizeof(int)});
}

static void lower_rivals(Suppression *nms) {
    Graph *graph = nms->lowering->graph;
    const Expr *lists = expr_over_all_rounds(nms->lists);
    const Expr *most = expr_over_all_rounds(nms->arguments[NMS_MOST]);
    const Expr *processors = expr_integer(graph, nms->lowering->device->multiprocessors);
    const Expr *helps = expr_and(expr_less_equal(expr_times(lists, 2), processors),
                                 expr_less(expr_integer(graph, THREADS), most));
    nms->noted = expr_multiply(helps, expr_min(expr_over_all_rounds(nms->arguments[NMS_LENGTH]),
                                               expr_times(most, NOTED_FOR_EACH_PICK)));
    if (expr_is(helps, 0)) {
        return;
    }
    nms->rivals =
        scratch_vector(THIMBLE_INT32, expr_times(expr_multiply(lists, nms->noted), RECORD));
    Kernel kernel = begin_comparing(nms, "NOTE_RIVALS");
    const Expr *blocks = expr_ceil_divide(nms->noted, expr_integer(graph, TEAMS));
    kernel_launch(&kernel,
                  &(KernelLaunch){"nms", "nms, overlaps", expr_multiply(nms->lists, blocks),
                                  THREADS, 16 * THREADS + 4 * TEAMS});
}

// It leaves the candidates as they are, since a step that is timed runs many times in a row.
static void lower_sweep(Suppression *nms) {
    const Expr *picks = expr_over_all_rounds(expr_multiply(nms->lists, nms->arguments[NMS_MOST]));
    nms->kept_counts = scratch_vector(THIMBLE_INT32, expr_over_all_rounds(nms->lists));
    nms->kept = scratch_vector(THIMBLE_INT32, picks);
    Kernel kernel = begin_comparing(nms, "SWEEP_CANDIDATES");
    define_kept(&kernel, nms);
    define_written_pointer(&kernel, "float *kept_boxes()",
                           scratch_vector(THIMBLE_FLOAT32, expr_times(picks, 4)));
    if (nms->inputs[NMS_LIMIT]) {
        define_method(&kernel, "long long limit()", "return *%s;",
                      input_name(&kernel, nms, NMS_LIMIT));
    } else {
        define_method(&kernel, "long long limit()", "return most();");
    }
    kernel_launch(&kernel, &(KernelLaunch){"nms", "nms, sweep", nms->lists, THREADS, TILE_BYTES});
}

static void lower_join(const Suppression *nms) {
    Graph *graph = nms->lowering->graph;
    const Expr *lists = expr_max(expr_over_all_rounds(nms->lists), expr_integer(graph, 1));
    const Expr *blocks = expr_min(lists, expr_integer(graph, MOST_JOINING_BLOCKS));
    Kernel kernel = begin_pass(nms, "JOIN_PICKS");
    define_kept(&kernel, nms);
    kernel_define(&kernel, "IS_PADDED", expr_is(nms->arguments[NMS_IS_PADDED], 1));
    kernel_define_size(&kernel, "lists", nms->lists);
    kernel_define_size(&kernel, "lists_each", expr_ceil_divide(lists, blocks));
    define_written_pointer(&kernel, "long long *picks()", nms->node->outputs[0]);
    define_written_pointer(&kernel, "long long *total()", nms->node->outputs[1]);
    kernel_launch(&kernel, &(KernelLaunch){"nms", "nms, join", blocks, JOINING_THREADS,
                                           JOINING_THREADS / 32 * sizeof(int)});
}

void cuda_lower_nms(const Lowering *lowering, const Node *node) {
    const Expr *const *arguments = node->opaque->arguments.items;
    const Expr *length = arguments[NMS_LENGTH];
    Suppression nms = {lowering, node, arguments, node->opaque->inputs.items,
                       expr_multiply(arguments[NMS_BATCHES], arguments[NMS_CLASSES])};
    nms.counts = scratch_vector(THIMBLE_INT32, expr_over_all_rounds(nms.lists));
    nms.order =
        scratch_vector(THIMBLE_INT32, expr_over_all_rounds(expr_multiply(nms.lists, length)));
    lower_filter(&nms);
    lower_sort(&(Sort){lowering, node, nms.inputs[NMS_SCORES], nms.lists, length,
                       expr_integer(lowering->graph, 1), length, .largest = true,
                       .counts = nms.counts, .order = nms.order});
    lower_rivals(&nms);
    lower_sweep(&nms);
    lower_join(&nms);
}
