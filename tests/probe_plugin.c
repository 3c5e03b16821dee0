// Plugins for test_plugins.py, which use the whole interface and can be told to misuse it.
//
// test.Probe(x, count, left out, bias), with the attribute `gain`, gives x reversed in memory,
// times `gain`, plus `bias` along the last axis; and `count` int64s that count up from 0.
// PROBE_VERSION and PROBE_INTERFACE in the environment change what the library declares.
#include <thimble/plugin.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_THREADS = 32
};

enum {
    ARGUMENT_ELEMENTS,
    ARGUMENT_COLUMNS,
    ARGUMENT_COUNT,
    ARGUMENT_GAIN
};

#define KERNEL_START(name)                                                                         \
    "extern \"C\" __global__ void __launch_bounds__(32, 1) " name "(const float *x,\n"             \
    "    const long long *, const void *, const float *bias, float *y, long long *numbers,\n"      \
    "    float *scratch, long long elements, long long columns, long long count, double gain) {\n" \
    "    const long long i = blockIdx.x * 32LL + threadIdx.x;\n"

static const char SCALE_KERNEL[] = KERNEL_START("scale") //
    "    if (i < elements) scratch[i] = x[i] * (float)gain;\n"
    "}\n";

static const char REVERSE_KERNEL[] = KERNEL_START("reverse") //
    "    if (i < elements) y[i] = scratch[elements - 1 - i] + bias[i % columns];\n"
    "    if (i < count) numbers[i] = i;\n"
    "}\n";

static void make_mistake(thimble_plugin_node *node, const char *mistake) {
    if (strcmp(mistake, "null size") == 0) {
        node->pass_size(node, node->compute(node, THIMBLE_SIZE_ADD, NULL, NULL));
    } else if (strcmp(mistake, "no type") == 0) {
        node->outputs[1].type = 0;
    } else if (strcmp(mistake, "no threads") == 0) {
        node->add_kernel(node, &(thimble_plugin_kernel){0});
    } else if (strcmp(mistake, "negative scratch") == 0) {
        node->cpu_scratch = node->constant(node, -1);
    } else if (strcmp(mistake, "missing element") == 0) {
        node->element(node, 1, 1);
    }
    int extra = strcmp(mistake, "too many arguments") == 0 ? THIMBLE_PLUGIN_MAX_ARGUMENTS
                                                           : strcmp(mistake, "extra argument") == 0;
    for (int i = 0; i < extra; i++) {
        node->pass_real(node, 0);
    }
}

static thimble_status describe_for_cpu(void *user, thimble_plugin_node *node,
                                       thimble_error *error) {
    (void)user;
    (void)error;
    const thimble_plugin_port *x = &node->inputs[0];
    thimble_size elements = node->constant(node, 1);
    for (int axis = 0; axis < x->rank; axis++) {
        elements = node->compute(node, THIMBLE_SIZE_MULTIPLY, elements, x->dims[axis]);
    }
    thimble_size count = node->element(node, 1, 0);
    node->require_equal(node, x->dims[x->rank - 1], node->inputs[3].dims[0], "columns and bias");
    node->require_at_most(node, count, elements, "the count");
    node->outputs[0] = *x;
    node->outputs[1] = (thimble_plugin_port){THIMBLE_INT64, 1, {count}};
    node->cpu_scratch =
        node->compute(node, THIMBLE_SIZE_MULTIPLY, elements, node->constant(node, sizeof(float)));

    node->pass_size(node, elements);
    node->pass_size(node, x->dims[x->rank - 1]);
    node->pass_size(node, count);
    node->pass_real(node,
                    node->attribute(node, "gain") ? node->attribute(node, "gain")->reals[0] : 1);
    return THIMBLE_OK;
}

static thimble_status describe(void *user, thimble_plugin_node *node, thimble_error *error) {
    describe_for_cpu(user, node, error);
    node->cuda_scratch = node->cpu_scratch;
    thimble_size block_bytes = node->constant(node, BLOCK_THREADS * sizeof(float));
    thimble_size blocks =
        node->compute(node, THIMBLE_SIZE_DIVIDE_UP, node->cuda_scratch, block_bytes);
    node->add_kernel(node, &(thimble_plugin_kernel){SCALE_KERNEL, "scale", blocks, BLOCK_THREADS});
    node->add_kernel(node,
                     &(thimble_plugin_kernel){REVERSE_KERNEL, "reverse", blocks, BLOCK_THREADS});
    const thimble_plugin_attribute *mistake = node->attribute(node, "mistake");
    if (mistake) {
        make_mistake(node, mistake->strings[0]);
    }
    return THIMBLE_OK;
}

static thimble_status run(void *user, const thimble_plugin_call *call, thimble_error *error) {
    (void)user;
    int64_t elements = call->arguments[ARGUMENT_ELEMENTS].size;
    float gain = (float)call->arguments[ARGUMENT_GAIN].real;
    if (gain == 0 || call->inputs[2].data || call->inputs[2].type != 0) {
        snprintf(error->message, sizeof error->message, "the gain is 0, or input 2 is there");
        return THIMBLE_ERROR_ARGUMENT;
    }
    const float *x = call->inputs[0].data;
    const float *bias = call->inputs[3].data;
    float *scratch = call->scratch;
    float *y = call->outputs[0].data;
    for (int64_t i = 0; i < elements; i++) {
        scratch[i] = x[i] * gain;
    }
    for (int64_t i = 0; i < elements; i++) {
        y[i] = scratch[elements - 1 - i] + bias[i % call->inputs[3].shape.dims[0]];
    }
    for (int64_t i = 0; i < call->outputs[1].shape.dims[0]; i++) {
        ((int64_t *)call->outputs[1].data)[i] = i;
    }
    return THIMBLE_OK;
}

static int setting(const char *name, int fallback) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : fallback;
}

const thimble_plugin *thimble_plugin_list(int *count) {
    static thimble_plugin plugins[] = {
        {THIMBLE_PLUGIN_INTERFACE, "test", "Probe", 1, describe, run},
        {THIMBLE_PLUGIN_INTERFACE, "test", "CpuProbe", 1, describe_for_cpu, run},
        {THIMBLE_PLUGIN_INTERFACE, "test", "CudaProbe", 1, describe},
        {THIMBLE_PLUGIN_INTERFACE, NULL, "Sum", 1, describe, run},
    };
    plugins[0].version = setting("PROBE_VERSION", 1);
    plugins[0].interface_version = setting("PROBE_INTERFACE", THIMBLE_PLUGIN_INTERFACE);
    *count = sizeof plugins / sizeof *plugins;
    return plugins;
}
