// A plugin: com.example.MovingMedian, a filter that removes spikes and that ONNX lacks.
//
// It takes float32 of [rows, length] and an odd attribute `window`. It gives the median of each run
// of that many elements, as [rows, length - window + 1]. A run that holds NaN gives NaN.
#include <thimble/plugin.h>

#include <math.h>
#include <stdio.h>

enum {
    MAX_WINDOW = 1023,
    BLOCK_THREADS = 128,
    MAX_BLOCKS = 256 // which bounds the scratch; each thread then computes several medians
};

// The node's arguments, in the order in which `describe` passes them.
enum {
    ARGUMENT_ROWS,
    ARGUMENT_LENGTH,
    ARGUMENT_WINDOW
};

// A thread sorts its window in scratch, because an array on the stack would make the driver
// reserve memory for every thread that the GPU can hold. Neighbours interleave, to coalesce.
static const char KERNEL[] =
    "extern \"C\" __global__ void __launch_bounds__(128, 1)\n"
    "moving_median(const float *x, float *y, float *scratch,\n"
    "              long long rows, long long length, long long window) {\n"
    "    const long long threads = (long long)gridDim.x * blockDim.x;\n"
    "    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    const long long width = length - window + 1;\n"
    "    float *sorted = scratch + thread;\n"
    "    for (long long i = thread; i < rows * width; i += threads) {\n"
    "        const float *run = x + i / width * length + i % width;\n"
    "        float nan = 0;\n"
    "        for (long long taken = 0; taken < window; taken++) {\n"
    "            const float value = run[taken];\n"
    "            nan = value != value ? value : nan;\n"
    "            long long place = taken;\n"
    "            for (; place > 0 && sorted[(place - 1) * threads] > value; place--) {\n"
    "                sorted[place * threads] = sorted[(place - 1) * threads];\n"
    "            }\n"
    "            sorted[place * threads] = value;\n"
    "        }\n"
    "        y[i] = nan != nan ? nan : sorted[window / 2 * threads];\n"
    "    }\n"
    "}\n";

static thimble_status refuse(thimble_error *error, const char *reason) {
    snprintf(error->message, sizeof error->message, "%s", reason);
    return THIMBLE_ERROR_UNSUPPORTED;
}

static thimble_size times(thimble_plugin_node *node, thimble_size size, int64_t factor) {
    return node->compute(node, THIMBLE_SIZE_MULTIPLY, size, node->constant(node, factor));
}

static void describe_kernel(thimble_plugin_node *node, thimble_size medians,
                            thimble_size window_bytes) {
    thimble_size blocks =
        node->compute(node, THIMBLE_SIZE_DIVIDE_UP, medians, node->constant(node, BLOCK_THREADS));
    blocks = node->compute(node, THIMBLE_SIZE_MIN, blocks, node->constant(node, MAX_BLOCKS));
    node->cuda_scratch = node->compute(node, THIMBLE_SIZE_MULTIPLY,
                                       times(node, blocks, BLOCK_THREADS), window_bytes);
    const thimble_plugin_kernel kernel = {
        .source = KERNEL, .entry = "moving_median", .blocks = blocks, .threads = BLOCK_THREADS};
    node->add_kernel(node, &kernel);
}

static thimble_status describe(void *user, thimble_plugin_node *node, thimble_error *error) {
    (void)user;
    if (node->input_count != 1 || node->output_count != 1 ||
        node->inputs[0].type != THIMBLE_FLOAT32 || node->inputs[0].rank != 2) {
        return refuse(error, "it takes one float32 matrix, and gives one");
    }
    const thimble_plugin_attribute *attribute = node->attribute(node, "window");
    int64_t count = attribute && attribute->integer_count == 1 ? attribute->integers[0] : 0;
    if (count < 1 || count > MAX_WINDOW || count % 2 == 0) {
        return refuse(error, "`window` must be an odd integer from 1 to 1023");
    }

    // These are symbolic, so one engine serves every shape.
    thimble_size rows = node->inputs[0].dims[0];
    thimble_size length = node->inputs[0].dims[1];
    thimble_size window = node->constant(node, count);
    node->require_at_most(node, window, length, "the window");
    thimble_size width =
        node->compute(node, THIMBLE_SIZE_SUBTRACT, length, node->constant(node, count - 1));
    node->outputs[0] = (thimble_plugin_port){THIMBLE_FLOAT32, 2, {rows, width}};

    node->pass_size(node, rows);
    node->pass_size(node, length);
    node->pass_size(node, window);
    thimble_size window_bytes = times(node, window, sizeof(float));
    node->cpu_thread_scratch = window_bytes;
    describe_kernel(node, node->compute(node, THIMBLE_SIZE_MULTIPLY, rows, width), window_bytes);
    return THIMBLE_OK;
}

static float median_of(const float *values, int64_t count, float *sorted) {
    for (int64_t taken = 0; taken < count; taken++) {
        if (isnan(values[taken])) {
            return NAN;
        }
        int64_t place = taken;
        for (; place > 0 && sorted[place - 1] > values[taken]; place--) {
            sorted[place] = sorted[place - 1];
        }
        sorted[place] = values[taken];
    }
    return sorted[count / 2];
}

static void filter_row(const thimble_plugin_call *call, void *user, int64_t row, void *scratch) {
    (void)user;
    int64_t length = call->arguments[ARGUMENT_LENGTH].size;
    int64_t window = call->arguments[ARGUMENT_WINDOW].size;
    int64_t width = length - window + 1;
    const float *x = (const float *)call->inputs[0].data + row * length;
    float *y = (float *)call->outputs[0].data + row * width;
    for (int64_t i = 0; i < width; i++) {
        y[i] = median_of(x + i, window, scratch);
    }
}

static thimble_status run(void *user, const thimble_plugin_call *call, thimble_error *error) {
    (void)user;
    (void)error;
    call->for_each(call, call->arguments[ARGUMENT_ROWS].size, filter_row, NULL);
    return THIMBLE_OK;
}

const thimble_plugin *thimble_plugin_list(int *count) {
    static const thimble_plugin plugin = {
        .interface_version = THIMBLE_PLUGIN_INTERFACE,
        .domain = "com.example",
        .name = "MovingMedian",
        .version = 1,
        .describe = describe,
        .run = run,
    };
    *count = 1;
    return &plugin;
}
