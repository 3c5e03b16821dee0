// Plugins: operators of your own. docs/plugins.md is the guide.
//
// A plugin needs only this header, and links to nothing of Thimble's. The program that uses it
// passes it to the builder and to the engine; no model or engine file makes Thimble load a library.
#ifndef THIMBLE_PLUGIN_H
#define THIMBLE_PLUGIN_H

#include <thimble/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

// Goes up when this interface gains something. Thimble accepts plugins for it and for older ones.
#define THIMBLE_PLUGIN_INTERFACE 1

// For one node.
#define THIMBLE_PLUGIN_MAX_INPUTS 32
#define THIMBLE_PLUGIN_MAX_OUTPUTS 4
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
    THIMBLE_SIZE_MAX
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
    // An element of an integer input that decides a shape. It must be known while building.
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
};

// ---- Running on the CPU ----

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
    // not call it.
    void (*for_each)(const thimble_plugin_call *call, int64_t count, thimble_plugin_task *task,
                     void *user);
};

// ---- The plugin ----

// The struct is copied. Its strings, functions and `user` outlive the builders and engines.
// To fail, a function writes a message to `error`, which is never NULL, and returns a status.
typedef struct thimble_plugin {
    int interface_version; // THIMBLE_PLUGIN_INTERFACE
    const char *domain;    // as in the model; NULL or "" replaces one of ONNX's own operators
    const char *name;
    // Change it when the meaning of the arguments or the scratch does. A CPU engine loads only with
    // the version that built it.
    int version;

    // Called for each node while building, perhaps several times, and must then answer the same.
    thimble_status (*describe)(void *user, thimble_plugin_node *node, thimble_error *error);
    // Computes a node on the CPU; NULL if the plugin cannot. Contexts may call it at the same time.
    thimble_status (*run)(void *user, const thimble_plugin_call *call, thimble_error *error);
    void *user;
    THIMBLE_ROOM_TO_GROW;
} thimble_plugin;

// What a library defines for `thimble --plugin`: it gives an array that lasts.
#ifdef _WIN32
__declspec(dllexport)
#endif
    THIMBLE_API const thimble_plugin *thimble_plugin_list(int *count);

#ifdef __cplusplus
}
#endif

#endif
