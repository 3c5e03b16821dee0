// The part of the CUDA driver API that Thimble uses, declared here so that no toolkit is needed.
#ifndef THIMBLE_RUNTIME_CUDA_DRIVER_H
#define THIMBLE_RUNTIME_CUDA_DRIVER_H

#include "base/status.h"

typedef int CudaResult;
typedef int CudaDevice;
typedef unsigned long long CudaAddress;
typedef struct CudaContextHandle *CudaContext;
typedef struct CudaLinkHandle *CudaLink;
typedef struct CudaModuleHandle *CudaModule;
typedef struct CudaFunctionHandle *CudaFunction;
typedef struct CudaStreamHandle *CudaStream;
typedef struct CudaEventHandle *CudaEvent;
typedef struct CudaGraphHandle *CudaGraph;
typedef struct CudaGraphNodeHandle *CudaGraphNode;
typedef struct CudaGraphExecHandle *CudaGraphExec;

// The first, 56-byte, version of CUDA_KERNEL_NODE_PARAMS, which the unversioned symbols take.
typedef struct CudaKernelNode {
    CudaFunction function;
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    void **parameters;
    void **extra;
} CudaKernelNode;

// CUgraphEdgeData.
typedef struct CudaEdge {
    unsigned char from_port;
    unsigned char to_port;
    unsigned char type;
    unsigned char reserved[5];
} CudaEdge;

enum {
    CUDA_PORT_PROGRAMMATIC = 1,
    CUDA_EDGE_PROGRAMMATIC = 1
};

// CUtensorMap.
typedef struct CudaTensorMap {
    _Alignas(128) uint64_t opaque[16];
} CudaTensorMap;

// CUlaunchAttributeValue.
typedef union CudaLaunchValue {
    int number;
    _Alignas(8) char room[64];
} CudaLaunchValue;

typedef struct CudaLaunchAttribute {
    int id;
    CudaLaunchValue value;
} CudaLaunchAttribute;

enum {
    CUDA_LAUNCH_STARTS_EARLY = 6,
    CUDA_LAUNCH_SHARED_PERCENT = 14
};

typedef struct CudaLaunchConfig {
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    CudaStream stream;
    const CudaLaunchAttribute *attributes;
    unsigned attribute_count;
} CudaLaunchConfig;

// CUdevResource, of the type that counts multiprocessors.
typedef struct CudaResource {
    _Alignas(8) int type;
    unsigned char opaque[92];
    unsigned multiprocessors;
    unsigned char rest[44];
} CudaResource;

enum {
    CUDA_RESOURCE_MULTIPROCESSORS = 1
};

// One end of a CUDA_MEMCPY2D.
typedef struct CudaRows {
    size_t x;
    size_t y;
    int memory_type;
    const void *host;
    CudaAddress device;
    void *array;
    size_t pitch;
} CudaRows;

typedef struct CudaRowCopy {
    CudaRows from;
    CudaRows to;
    size_t row_bytes;
    size_t rows;
} CudaRowCopy;

enum {
    CUDA_OK = 0,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_STUB_LIBRARY = 34,
    CUDA_NO_DEVICE = 100,
    CUDA_INVALID_IMAGE = 200,
    CUDA_INVALID_CONTEXT = 201,
    CUDA_NO_BINARY_FOR_GPU = 209,
    CUDA_INVALID_PTX = 218,
    CUDA_NO_JIT_COMPILER = 221,
    CUDA_PTX_TOO_NEW = 222,
    CUDA_CONTEXT_IS_DESTROYED = 709
};

enum {
    CUDA_ATTRIBUTE_KILOHERTZ = 13,
    CUDA_ATTRIBUTE_MULTIPROCESSORS = 16,
    CUDA_ATTRIBUTE_INTEGRATED = 18,
    CUDA_ATTRIBUTE_MEMORY_KILOHERTZ = 36,
    CUDA_ATTRIBUTE_MEMORY_BUS_BITS = 37,
    CUDA_ATTRIBUTE_L2_BYTES = 38,
    CUDA_ATTRIBUTE_MAJOR = 75,
    CUDA_ATTRIBUTE_MINOR = 76,
    CUDA_ATTRIBUTE_MOST_SHARED_BYTES = 97,
    CUDA_FUNCTION_MAX_DYNAMIC_SHARED = 8,
    CUDA_LIMIT_STACK = 0,
    CUDA_DEFAULT_STACK_BYTES = 1024,
    CUDA_STREAM_NON_BLOCKING = 1,
    CUDA_STREAM_LEGACY = 1, // a handle for the default stream
    CUDA_EVENT_BLOCKING_SYNC = 1,
    CUDA_EVENT_NO_TIMING = 2,
    CUDA_POINTER_MEMORY_TYPE = 2,
    CUDA_POINTER_IS_MANAGED = 8,
    CUDA_MEMORY_OF_HOST = 1,
    CUDA_MEMORY_OF_DEVICE = 2,
    CUDA_LINK_INPUT_PTX = 1,
    CUDA_CAPTURE_NONE = 0,
    CUDA_HOST_MAPPED = 2,
    CUDA_ATTACH_TO_HOST = 2,
    CUDA_ATTACH_TO_STREAM = 4
};

// The exact symbols, all of which CUDA 10.2 has.
// clang-format off
#define CUDA_CALLS(X)                                                                              \
    X(cuInit, (unsigned flags))                                                                    \
    X(cuDriverGetVersion, (int *version))                                                          \
    X(cuGetErrorString, (CudaResult result, const char **text))                                    \
    X(cuDeviceGetCount, (int *count))                                                              \
    X(cuDeviceGet, (CudaDevice *device, int ordinal))                                              \
    X(cuDeviceGetName, (char *name, int capacity, CudaDevice device))                              \
    X(cuDeviceGetAttribute, (int *value, int attribute, CudaDevice device))                        \
    X(cuDeviceTotalMem_v2, (size_t *bytes, CudaDevice device))                                     \
    X(cuDevicePrimaryCtxGetState, (CudaDevice device, unsigned *flags, int *active))               \
    X(cuDevicePrimaryCtxRetain, (CudaContext *context, CudaDevice device))                         \
    X(cuDevicePrimaryCtxRelease, (CudaDevice device))                                              \
    X(cuCtxPushCurrent_v2, (CudaContext context))                                                  \
    X(cuCtxPopCurrent_v2, (CudaContext *context))                                                  \
    X(cuCtxGetCurrent, (CudaContext *context))                                                     \
    X(cuCtxGetDevice, (CudaDevice *device))                                                        \
    X(cuCtxGetLimit, (size_t *value, int limit))                                                   \
    X(cuCtxSetLimit, (int limit, size_t value))                                                    \
    X(cuLinkCreate_v2, (unsigned option_count, int *options, void **values, CudaLink *link))       \
    X(cuLinkAddData_v2, (CudaLink link, int kind, void *data, size_t size, const char *name,       \
                         unsigned option_count, int *options, void **values))                      \
    X(cuLinkComplete, (CudaLink link, void **cubin, size_t *size))                                 \
    X(cuLinkDestroy, (CudaLink link))                                                              \
    X(cuModuleLoadData, (CudaModule *module, const void *image))                                   \
    X(cuModuleGetFunction, (CudaFunction *function, CudaModule module, const char *name))          \
    X(cuModuleUnload, (CudaModule module))                                                         \
    X(cuFuncSetAttribute, (CudaFunction function, int attribute, int value))                       \
    X(cuLaunchKernel, (CudaFunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,   \
                       unsigned block_x, unsigned block_y, unsigned block_z,                       \
                       unsigned shared_bytes, CudaStream stream, void **parameters, void **extra)) \
    X(cuMemAlloc_v2, (CudaAddress *address, size_t bytes))                                         \
    X(cuMemAllocManaged, (CudaAddress *address, size_t bytes, unsigned attachment))                \
    X(cuStreamAttachMemAsync, (CudaStream stream, CudaAddress address, size_t bytes,               \
                               unsigned attachment))                                               \
    X(cuMemFree_v2, (CudaAddress address))                                                         \
    X(cuMemHostAlloc, (void **memory, size_t bytes, unsigned flags))                               \
    X(cuMemHostGetDevicePointer_v2, (CudaAddress *address, void *memory, unsigned flags))          \
    X(cuMemFreeHost, (void *memory))                                                               \
    X(cuMemHostRegister_v2, (void *memory, size_t bytes, unsigned flags))                          \
    X(cuMemHostUnregister, (void *memory))                                                         \
    X(cuPointerGetAttributes, (unsigned count, int *attributes, void **values,                     \
                               CudaAddress address))                                               \
    X(cuMemcpyHtoDAsync_v2, (CudaAddress to, const void *from, size_t bytes, CudaStream stream))   \
    X(cuMemcpyDtoHAsync_v2, (void *to, CudaAddress from, size_t bytes, CudaStream stream))         \
    X(cuMemcpyDtoDAsync_v2, (CudaAddress to, CudaAddress from, size_t bytes, CudaStream stream))   \
    X(cuMemsetD8Async, (CudaAddress to, unsigned char value, size_t bytes, CudaStream stream))     \
    X(cuMemcpy2DAsync_v2, (const CudaRowCopy *copy, CudaStream stream))                            \
    X(cuStreamCreate, (CudaStream *stream, unsigned flags))                                        \
    X(cuStreamDestroy_v2, (CudaStream stream))                                                     \
    X(cuStreamSynchronize, (CudaStream stream))                                                    \
    X(cuStreamWaitEvent, (CudaStream stream, CudaEvent event, unsigned flags))                     \
    X(cuStreamIsCapturing, (CudaStream stream, int *capture_status))                               \
    X(cuEventCreate, (CudaEvent *event, unsigned flags))                                           \
    X(cuEventDestroy_v2, (CudaEvent event))                                                        \
    X(cuEventRecord, (CudaEvent event, CudaStream stream))                                         \
    X(cuEventSynchronize, (CudaEvent event))                                                       \
    X(cuEventElapsedTime, (float *milliseconds, CudaEvent start, CudaEvent end))                   \
    X(cuGraphCreate, (CudaGraph *graph, unsigned flags))                                           \
    X(cuGraphDestroy, (CudaGraph graph))                                                           \
    X(cuGraphAddKernelNode, (CudaGraphNode *node, CudaGraph graph,                                 \
                             const CudaGraphNode *dependencies, size_t dependency_count,           \
                             const CudaKernelNode *kernel))                                        \
    X(cuGraphInstantiate, (CudaGraphExec *executable, CudaGraph graph, CudaGraphNode *bad_node,    \
                           char *log, size_t log_capacity))                                        \
    X(cuGraphExecKernelNodeSetParams, (CudaGraphExec executable, CudaGraphNode node,               \
                                       const CudaKernelNode *kernel))                              \
    X(cuGraphLaunch, (CudaGraphExec executable, CudaStream stream))                                \
    X(cuGraphExecDestroy, (CudaGraphExec executable))

// Newer symbols, used in place of the older ones above where the driver has them; and two that are
// deprecated, which a driver may come to lack.
#define CUDA_OPTIONAL_CALLS(X)                                                                     \
    X(cuDevicePrimaryCtxRelease_v2, (CudaDevice device))                                           \
    X(cuGraphAddDependencies_v2, (CudaGraph graph, const CudaGraphNode *from,                      \
                                  const CudaGraphNode *to, const CudaEdge *edges, size_t count))   \
    X(cuTensorMapEncodeTiled, (CudaTensorMap *map, int type, unsigned rank, CudaAddress start,     \
                               const uint64_t *extents, const uint64_t *strides,                   \
                               const uint32_t *box, const uint32_t *steps, int interleave,         \
                               int swizzle, int l2_promotion, int fill))                           \
    X(cuCtxGetDevResource, (CudaContext context, CudaResource *resource, int type))                \
    X(cuGraphKernelNodeSetAttribute, (CudaGraphNode node, int id, const CudaLaunchValue *value))   \
    X(cuLaunchKernelEx, (const CudaLaunchConfig *config, CudaFunction function, void **parameters, \
                         void **extra))                                                            \
    X(cuTensorMapEncodeIm2col, (CudaTensorMap *map, int type, unsigned rank, CudaAddress start,    \
                                const uint64_t *extents, const uint64_t *strides,                  \
                                const int *first_corner, const int *last_corner,                   \
                                uint32_t channels, uint32_t pixels, const uint32_t *steps,         \
                                int interleave, int swizzle, int l2_promotion, int fill))          \
    X(cuCtxAttach, (CudaContext *context, unsigned flags))                                         \
    X(cuCtxDetach, (CudaContext context))                                                          \
    X(cuGraphInstantiateWithFlags, (CudaGraphExec *executable, CudaGraph graph,                    \
                                    unsigned long long flags))
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a name and a parameter list.
#define CUDA_CALL_AS_FIELD(name, parameters) CudaResult(*name) parameters;

typedef struct CudaDriver {
    CUDA_CALLS(CUDA_CALL_AS_FIELD)
    CUDA_OPTIONAL_CALLS(CUDA_CALL_AS_FIELD)
} CudaDriver;

// Opens and starts the driver, once for the process.
thimble_status cuda_driver_open(const CudaDriver **driver, thimble_error *error);

// Turns a driver result into a status. `action` completes "could not ...".
thimble_status cuda_check(const CudaDriver *driver, CudaResult result, const char *action,
                          thimble_error *error);

#endif
