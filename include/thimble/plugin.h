// Plugins: operators of your own. docs/plugins.md is the guide.
//
// A plugin needs only this header, and links to nothing of Thimble's. The program that uses it
// passes it to the builder and to the engine, or registers it; no model or engine file makes
// Thimble load a library.
#ifndef THIMBLE_PLUGIN_H
#define THIMBLE_PLUGIN_H

#include <thimble/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

// Goes up when this interface gains something. Thimble accepts plugins for it and for older ones.
#define THIMBLE_PLUGIN_INTERFACE 2

// For one node.
#define THIMBLE_PLUGIN_MAX_INPUTS 32
#define THIMBLE_PLUGIN_MAX_OUTPUTS 8 // 4 for interface 1
#define THIMBLE_PLUGIN_MAX_ARGUMENTS 64

// ---- Building ----

// An integer that is known once the model's input shapes are. It lasts until `describe` returns.
typedef const struct thimble_size_handle *thimble_size;

typedef enum thimble_size_operation {
    THIMBLE_SIZE_ADD,
    THIMBLE_SIZE_SUBTRACT,
    THIMBLE_SIZE_MULTIPLY,
    THIMBLE_SIZE_DIVIDE_DOWN,
    THIMBLE_SIZE_DIVIDE_UP,
    THIMBLE_SIZE_MIN,
    THIMBLE_SIZE_MAX,
    THIMBLE_SIZE_EQUAL, // these two give 0 or 1
    THIMBLE_SIZE_LESS
} thimble_size_operation;

typedef struct thimble_plugin_port {
    thimble_type type; // 0 for an input that the model leaves out
    int rank;
    thimble_size dims[THIMBLE_MAX_RANK];
} thimble_plugin_port;

// An attribute of the node. A single value is a list of one, and lists of other kinds are empty.
typedef struct thimble_plugin_attribute {
    int integer_count;
    const int64_t *integers;
    int real_count;
    const double *reals;
    int string_count;
    const char *const *strings;
    const thimble_tensor *tensor; // or NULL
} thimble_plugin_attribute;

// One launch on a GPU. The kernel takes a pointer for each input, for each output and for the
// scratch, and then a `long long` or a `double` for each of the node's arguments.
typedef struct thimble_plugin_kernel {
    const char *source;  // CUDA C++ with one `extern "C" __global__` function, and no includes
    const char *entry;   // that function's name
    thimble_size blocks; // with none, the launch is skipped
    int threads;         // in a block
    int shared_bytes;    // dynamic
    THIMBLE_ROOM_TO_GROW;
} thimble_plugin_kernel;

// A node of the model, for `describe` to complete. If one of these functions fails, it returns NULL
// or nothing, later calls do the same, and the build fails with its message once `describe` ends.
typedef struct thimble_plugin_node thimble_plugin_node;
struct thimble_plugin_node {
    int input_count;
    const thimble_plugin_port *inputs;
    int output_count;
    thimble_plugin_port *outputs; // to be filled in

    // Bytes of scratch, which count in thimble_memory.total. NULL means none.
    thimble_size cpu_scratch;
    thimble_size cpu_thread_scratch; // for each thread
    thimble_size cuda_scratch;

    // NULL if the node lacks it. One that `describe` never asks for is refused.
    const thimble_plugin_attribute *(*attribute)(thimble_plugin_node *node, const char *name);
    // An element of an integer input that decides a shape. It may come from the data.
    thimble_size (*element)(thimble_plugin_node *node, int input, int index);

    thimble_size (*constant)(thimble_plugin_node *node, int64_t value);
    thimble_size (*compute)(thimble_plugin_node *node, thimble_size_operation operation,
                            thimble_size a, thimble_size b);
    // Shapes that break these are refused, with a message that starts with `subject`.
    void (*require_equal)(thimble_plugin_node *node, thimble_size a, thimble_size b,
                          const char *subject);
    void (*require_at_most)(thimble_plugin_node *node, thimble_size size, thimble_size limit,
                            const char *subject);

    // These append an argument for `run` and for the kernels.
    void (*pass_size)(thimble_plugin_node *node, thimble_size size);
    void (*pass_real)(thimble_plugin_node *node, double value);
    // Appends a launch. A node's launches run in order, and share its scratch.
    void (*add_kernel)(thimble_plugin_node *node, const thimble_plugin_kernel *kernel);

    const char *name;
    bool prefers_half;             // the build is in FP16, and does not keep this node in FP32
    bool ignores_other_attributes; // to be set, if those that were not asked for are no mistake
    // To be set, for `configure`. Whatever happens, it goes to `destroy` when the build ends.
    void *instance;

    // Gives the size's value, if that is the same in every run.
    bool (*is_fixed)(thimble_plugin_node *node, thimble_size size, int64_t *value);
    // Has the plugin read or write a tensor in another type than the model's, from or to which it
    // is converted. `port` counts the inputs and then the outputs.
    void (*use_type)(thimble_plugin_node *node, int port, thimble_type type);
    // Makes an output's axis only a bound: its size is what the plugin writes to `size_output`, an
    // integer scalar. The output is dense at that size.
    void (*size_from_output)(thimble_plugin_node *node, int output, int axis, int size_output);
};

// An input or output, as the plugin will read or write it.
typedef struct thimble_plugin_range {
    thimble_type type; // 0 for an input that the model leaves out
    // `opt` is that of the profile being compiled. The bounds hold for all of them.
    thimble_shape_range shapes;
} thimble_plugin_range;

// A node that is about to be compiled, for `configure` to complete.
typedef struct thimble_plugin_setup {
    void *instance; // that `describe` left
    int input_count;
    const thimble_plugin_range *inputs;
    int output_count;
    const thimble_plugin_range *outputs;

    int64_t scratch; // to be set: bytes, beside those that `describe` asked for
    // To be set: what the engine stores for `create`. It is copied when `configure` returns.
    const void *state;
    size_t state_size;
} thimble_plugin_setup;

// ---- Running ----

// Dense and row-major. An input must not be written.
typedef struct thimble_plugin_buffer {
    thimble_type type; // 0 for an input that the model leaves out
    thimble_shape shape;
    void *data;
} thimble_plugin_buffer;

typedef union thimble_plugin_argument {
    int64_t size;
    double real;
} thimble_plugin_argument;

typedef struct thimble_plugin_call thimble_plugin_call;

// `thread_scratch` is that of the thread which runs the task, and is aligned to 64.
typedef void thimble_plugin_task(const thimble_plugin_call *call, void *user, int64_t number,
                                 void *thread_scratch);

struct thimble_plugin_call {
    int input_count;
    const thimble_plugin_buffer *inputs;
    int output_count;
    const thimble_plugin_buffer *outputs;
    int argument_count;
    const thimble_plugin_argument *arguments;
    void *scratch; // aligned to 64; it starts undefined, as outputs do

    // Runs `task` for each number below `count` on the context's threads, and waits. A task must
    // not call it. NULL on a GPU.
    void (*for_each)(const thimble_plugin_call *call, int64_t count, thimble_plugin_task *task,
                     void *user);

    size_t scratch_bytes;
    void *instance; // from `create`
    void *stream;   // on a GPU: a CUstream or cudaStream_t
};

// ---- The plugin ----

// The struct is copied. Its strings, functions and `user` outlive the builders and engines.
// To fail, a function writes a message to `error`, which is never NULL, and returns a status.
typedef struct thimble_plugin {
    int interface_version; // THIMBLE_PLUGIN_INTERFACE
    const char *domain;    // as in the model; NULL or "" replaces one of ONNX's own operators
    const char *name;
    // Change it when the meaning of the arguments, the scratch or the state does. An engine that
    // calls the plugin loads only with the version that built it.
    int version;

    // Called for each node while building, perhaps several times, and must then answer the same.
    thimble_status (*describe)(void *user, thimble_plugin_node *node, thimble_error *error);
    // Computes a node on the CPU; NULL if the plugin cannot. Contexts may call it at the same time.
    thimble_status (*run)(void *user, const thimble_plugin_call *call, thimble_error *error);
    void *user;

    // Queues a node's work on `call->stream`, for a node that `describe` gave no kernels. The
    // buffers are on the device, and the CUDA context is current. It is called in every run, so it
    // may wait and allocate, unless the program itself captures the run.
    thimble_status (*enqueue)(void *user, const thimble_plugin_call *call, thimble_error *error);
    // Optional, for `run` and `enqueue`. Called with the shapes' bounds, perhaps several times.
    thimble_status (*configure)(void *user, thimble_plugin_setup *setup, thimble_error *error);
    // Optional: each context makes its own instance of each node that was configured, from a state
    // that lasts as long as the engine. With a GPU, the CUDA context is current for these two.
    thimble_status (*create)(void *user, const void *state, size_t state_size, void **instance,
                             thimble_error *error);
    void (*destroy)(void *user, void *instance);
    // Optional: `create` is then called once for each node, as the engine loads, and each context
    // gets its instance from that original, which outlives it. `destroy` is called for both.
    thimble_status (*clone)(void *user, void *original, void **instance, thimble_error *error);
    uint64_t future[11];
} thimble_plugin;

// ---- The process's plugins; these are in libthimble ----

// Any builder then uses it for an operator that it would otherwise lack, and any engine that is not
// given its plugin. It is not copied, and must outlive those. Fails if its name is taken.
THIMBLE_API thimble_status thimble_plugin_register(const thimble_plugin *plugin,
                                                   thimble_error *error);
THIMBLE_API void thimble_plugin_unregister(const thimble_plugin *plugin);
// By its domain and name, joined by a dot, or its name if it has no domain. NULL if there is none.
THIMBLE_API const thimble_plugin *thimble_plugin_find(const char *name);

// What a library defines for `thimble --plugin`: it gives an array that lasts.
#ifdef _WIN32
__declspec(dllexport)
#endif
    THIMBLE_API const thimble_plugin *thimble_plugin_list(int *count);

#ifdef __cplusplus
}
#endif

#endif
