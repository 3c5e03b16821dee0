// One kernel's source while it is being generated, and its launch.
//
// The source includes a family's body from kernels/, defines the struct Args that the body takes
// (see kernels/body.cuh), and ends with the entry, which fills that in and calls the body. Its
// fields are the entry's parameters: the tensors t0, t1, ... and then the sizes s0, s1, ...
// Names go by position, so layers of the same form have the same text and are compiled once.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_KERNEL_H
#define THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_KERNEL_H

#include "builder/plan/plan_builder.h"
#include "builder/targets/cuda/compiler/compiler.h"
#include "builder/targets/cuda/device.h"
#include "builder/targets/cuda/tuning/timing_cache.h"
#include "format/cuda_launch.h"

// The distinct kernels of one target. Start with `{.by_source = {work}}`.
typedef struct KernelSet {
    Table by_source;
    LIST(CompileJob) jobs;
    Tensor *tickets;                 // the latest counters for take_ticket, which launches share
    const struct Gathered *gathered; // the latest statistics that a producer has left
    struct Joint *joint;             // the parts of the latest launch; see joint.h
    uint32_t *newest; // the index of the kernel that the latest launch added, or NULL
} KernelSet;

// Returns the kernel's index. `family` is its entry point.
uint32_t kernel_set_add(KernelSet *set, const Node *node, const char *family, const char *source);

// What lowering a node needs.
typedef struct Lowering {
    Graph *graph;
    PlanBuilder *plan;
    const DeviceTraits *device;
    KernelSet *kernels;
    const TimingCache *timings; // those of this device
    bool is_trial;              // see tuner.h
    const Expr *condition;      // the sizes at which its launches run; NULL for all
    bool has_many_rows;         // or else a kernel for a few runs in place of its launches
} Lowering;

// The same, for launches that run only where the sizes meet this condition too.
Lowering lowering_if(const Lowering *lowering, const Expr *condition);

// How the tensor memory accelerator sees a tensor; see format/cuda_launch.h. Sizes are in bytes.
typedef struct TensorMap {
    Tensor *tensor;
    const Expr *offset;
    int rank;
    struct {
        const Expr *extent;
        const Expr *stride;
        int box;
    } axes[CUDA_MAP_MAX_RANK];
    int pixels;
    const Expr *corners[2][2];
} TensorMap;

typedef struct Kernel {
    const Lowering *lowering;
    const Node *node;
    TensorList tensors;
    TensorList written; // of those, the ones that it writes beside the node's outputs
    ExprList sizes;
    LIST(TensorMap) maps;
    Tensor *overflow_slot;       // NULL until it is asked for
    Text preamble;               // what stands before Args
    Text code;                   // the constants and methods of Args
    bool has_idle_blocks;        // and so Args has `int busy_blocks()`
    bool is_approximate;         // its results end as float16, so quick functions will do
    const Expr *largest_integer; // a bound on what it computes in 32 bits without proof, or NULL
} Kernel;

typedef struct KernelLaunch {
    const char *family; // NAME, for run_NAME in kernels/NAME.cu; it names the entry too
    const char *description;
    const Expr *blocks;
    int threads;
    int shared_bytes;
    int cluster_blocks;            // 0 or 1 for no clusters
    bool is_architecture_specific; // see CompileJob
    int resident_blocks; // that a multiprocessor should have registers for; 0 if that is open
    // The body waits for earlier kernels, after it has asked for its weights. Otherwise the entry
    // does, first of all.
    bool waits_itself;
    bool hands_over_at_once; // it lets the next kernel start even before its own wait
    bool is_persistent; // its blocks share out the tiles, so the grid is cut to the multiprocessors
    bool is_one_wave;   // its blocks are as many as the GPU holds, so none may be made to wait
} KernelLaunch;

Kernel kernel_begin(const Lowering *lowering, const Node *node);
// Names a value that is not the node's, before any code is written: it may rule out quick
// functions.
void kernel_also_computes(Kernel *kernel, const Expr *value);
// The names of parameters, which are added as they are first asked for.
const char *kernel_tensor(Kernel *kernel, Tensor *tensor);
const char *kernel_written_tensor(Kernel *kernel, Tensor *tensor);
const char *kernel_size(Kernel *kernel, const Expr *size); // one that the host knows
bool kernel_writes(const Kernel *kernel, const Tensor *tensor);
bool is_host_size(const Kernel *kernel, const Expr *x);
// The C++ type of a stored element.
const char *element_type_name(thimble_type type);
// The name of the parameter in which it reports that a value overflowed as a half.
const char *kernel_overflow_slot(Kernel *kernel);
// Gives Args a constant. THREADS comes from the launch.
void kernel_define(Kernel *kernel, const char *name, int value);
// Gives Args `static constexpr type name()`, for a constant that is no int.
void kernel_define_as(Kernel *kernel, const char *type, const char *name, const char *value);
void kernel_define_type(Kernel *kernel, const char *name, const char *type);
// Gives Args `int name()`, for a size that may depend on the shapes.
void kernel_define_size(Kernel *kernel, const char *name, const Expr *size);
// Gives Args `const TensorMap *name()`.
void kernel_define_map(Kernel *kernel, const char *name, const TensorMap *map);
// Makes the engine refuse shapes at which this size does not fit in an int, with room to spare.
void kernel_assume_small(Kernel *kernel, const Expr *size);
// Whether a body could find its tile before it waits for earlier kernels: it starts early, and what
// has been written of it reads no size from device memory.
bool kernel_can_wait_itself(const Kernel *kernel);
// Writes the definition of Args, for a body with this many threads.
void kernel_append_args(Text *source, const Kernel *kernel, int threads);
void kernel_launch(Kernel *kernel, const KernelLaunch *launch);

#endif
