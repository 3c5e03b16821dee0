// What the files of the stand-in driver share. One lock covers all of it.
#ifndef THIMBLE_STANDIN_STATE_H
#define THIMBLE_STANDIN_STATE_H

#include "executor/executor.h"
#include "standin.h"

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a name and a parameter list.
#define EXPORT_CALL(name, parameters) THIMBLE_API CudaResult name parameters;
CUDA_CALLS(EXPORT_CALL)
CUDA_OPTIONAL_CALLS(EXPORT_CALL)
CUDA_APPLICATION_CALLS(EXPORT_CALL)

// Returns from the calling function if `call` fails.
#define CHECK(call)                                                                                \
    do {                                                                                           \
        CudaResult check_result = (call);                                                          \
        if (check_result != CUDA_OK) {                                                             \
            return check_result;                                                                   \
        }                                                                                          \
    } while (0)

// ---- calls.c ----

enum {
    NEEDS_NOTHING = 0,
    NEEDS_INIT = 1,
    NEEDS_CONTEXT = 2 | NEEDS_INIT,
    RELEASES = 4, // so it is never made to fail
    WAITS = 8     // so it leaves no work behind, even when it is made to fail
};

// Opens every call. It holds the lock until the call returns.
#define ENTER(flags)                                                                               \
    __attribute__((cleanup(leave_call))) CudaResult entry_result = enter_call(__func__, flags);    \
    CHECK(entry_result)

CudaResult enter_call(const char *name, int flags);
void leave_call(const CudaResult *entry_result);
bool has_several_callers(void); // threads, so far

// For `return MISUSE(...)`. Unlike a real driver, it prints the reason.
#define MISUSE(result, ...) (explain_misuse(__VA_ARGS__), (result))
void explain_misuse(const char *format, ...) PRINTF_LIKE(1);

extern StandinCounts counts;
extern bool is_initialized;
// Whether making a context current was made to fail, after which a caller cannot free everything.
extern bool was_context_denied;

// The value of THIMBLE_STANDIN_<name>.
long long setting(const char *name, long long fallback);
// Zeroed memory, or a fault.
void *allocate(size_t count, size_t size);

// ---- objects.c ----

typedef enum ObjectKind {
    OBJECT_MODULE,
    OBJECT_STREAM,
    OBJECT_EVENT,
    OBJECT_GRAPH,
    OBJECT_EXECUTABLE
} ObjectKind;

// The start of whatever a handle points to. It is never freed, so that a stale handle is noticed.
typedef struct Object {
    struct Object *older;
    ObjectKind kind;
    bool is_live;
    CudaContext context;
} Object;

void *object_create(ObjectKind kind, size_t size);
void object_destroy(Object *object);
CudaResult check_object(const void *handle, ObjectKind kind);
// The object must also belong to the current context.
CudaResult check_own_object(const void *handle, ObjectKind kind);
// Faults if the context, or with NULL any context, still has memory or objects.
void check_for_leaks(CudaContext context, const char *when);

// ---- device.c ----

enum {
    DEFAULT_SHARED_BYTES = 48 * 1024 // a kernel must opt in to more
};

CudaContext current_context(void);
int device_architecture(void);
int driver_version(void);
bool device_is_integrated(int architecture);
size_t device_memory_bytes(void);
unsigned most_shared_bytes(void);

// ---- memory.c ----

// Device memory can be touched only in between, so a host that reads it crashes, as it should.
void allow_device_access(bool is_allowed);
// Counts a little on either side, where a kernel's base pointer may lie.
bool is_near_device_memory(CudaAddress address);
bool is_pinned(const void *memory, size_t bytes);
bool is_mapped_for_kernels(CudaAddress address);
size_t live_bytes_of(CudaContext context);
// Fails unless one allocation holds all those bytes.
CudaResult check_device_range(CudaAddress device, size_t bytes);
bool is_managed_range(const void *memory, size_t bytes);

// ---- queue.c ----

typedef enum OperationKind {
    OPERATION_LAUNCH,
    OPERATION_COPY,
    OPERATION_FILL,
    OPERATION_RECORD,
    OPERATION_WAIT
} OperationKind;

// The point in a stream at which so many of its operations have run.
typedef struct Milestone {
    CudaStream stream;
    long long operations;
} Milestone;

typedef struct Operation {
    struct Operation *next;
    OperationKind kind;
    CudaFunction function; // of a launch
    LaunchShape shape;
    struct {
        void *to;
        const void *from; // NULL for the staged bytes
        size_t bytes;
    } copy;
    unsigned char fill; // goes where a copy would
    double *time;       // where a record puts it
    Milestone awaited;  // by a wait
    void *owned;        // the parameters or the staged bytes, freed with the operation
    size_t owned_bytes;
} Operation;

struct CudaStreamHandle {
    Object object;
    CudaStream next;
    bool is_default;
    bool is_blocking; // it takes turns with the default stream
    Operation *first;
    Operation *last;
    long long enqueued;
    long long completed;
    size_t queued_bytes;
    CudaGraph capture; // where operations go instead, while capturing
    bool is_capture_strict;
    bool is_capture_invalid;
};

Operation duplicate_operation(const Operation *operation);
// Takes over what the operation owns.
void enqueue(CudaStream stream, Operation operation);
void enqueue_wait(CudaStream stream, Milestone milestone);
Milestone end_of_stream(CudaStream stream);
bool is_reached(Milestone milestone);
void run_until(Milestone milestone);
void run_stream(CudaStream stream);

// ---- module.c ----

CudaResult make_launch(Operation *operation, const CudaKernelNode *request);
void run_launch(const Operation *launch);

// ---- stream.c ----

// Turns NULL and the other special handles into the current context's default stream.
CudaResult resolve_stream(CudaStream *stream);
// Enqueues or captures. It takes over what the operation owns, even if it fails.
CudaResult submit(CudaStream stream, Operation operation);
// For a call that cannot be captured.
CudaResult check_not_capturing(CudaStream stream);
// For a call that may synchronise the whole device.
CudaResult check_no_strict_capture(void);
void run_all_streams(void);

// ---- graph.c ----

CudaGraph graph_create(void);
void graph_destroy(CudaGraph graph);
// Adds a node that depends on the last one.
CudaResult graph_add_edge(CudaGraph graph, CudaGraphNode from, CudaGraphNode to);
void graph_append(CudaGraph graph, Operation operation);

#endif
