// One kernel's source while it is being generated, and its launch.
//
// The source is a file of kernels/ preceded by definitions and generated functions. Those take
// PARAMETERS, and are called with ARGUMENTS: the tensors t0, t1, ... and then the sizes s0, s1, ...
// Names go by position, so layers of the same form have the same text and are compiled once.
#ifndef THIMBLE_BUILDER_CUDA_SOURCE_KERNEL_H
#define THIMBLE_BUILDER_CUDA_SOURCE_KERNEL_H

#include "builder/cuda/compiler/compiler.h"
#include "builder/cuda/device.h"
#include "builder/cuda/tuning/timing_cache.h"
#include "builder/plan/plan_builder.h"

// The distinct kernels of one target. Start with `{.by_source = {work}}`.
typedef struct KernelSet {
    Table by_source;
    LIST(CompileJob) jobs;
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
} Lowering;

typedef struct Kernel {
    const Lowering *lowering;
    const Node *node;
    TensorList tensors;
    ExprList sizes;
    Tensor *overflow_slot; // NULL until it is asked for
    Text code;
    bool is_approximate;         // its results end as float16, so quick functions will do
    const Expr *largest_integer; // a bound on what it computes in 32 bits without proof, or NULL
} Kernel;

typedef struct Launch {
    const char *family; // the file of kernels/, and its entry point
    const char *description;
    const Expr *blocks;
    int threads;
    int shared_bytes;
    bool is_architecture_specific; // see CompileJob
} Launch;

Kernel kernel_begin(const Lowering *lowering, const Node *node);
// Names a value that is not the node's, before any code is written: it may rule out quick
// functions.
void kernel_also_computes(Kernel *kernel, const Expr *value);
// The names of parameters, which are added as they are first asked for.
const char *kernel_tensor(Kernel *kernel, Tensor *tensor);
const char *kernel_size(Kernel *kernel, const Expr *size);
// The name of the parameter in which it reports that a value overflowed as a half.
const char *kernel_overflow_slot(Kernel *kernel);
// Defines a macro: a constant, or an int that may depend on the shapes.
void kernel_define(Kernel *kernel, const char *name, int value);
void kernel_define_size(Kernel *kernel, const char *name, const Expr *size);
// Makes the engine refuse shapes at which this size does not fit in an int, with room to spare.
void kernel_assume_small(Kernel *kernel, const Expr *size);
void kernel_launch(Kernel *kernel, const Launch *launch);

#endif
