// What a C test can ask of the stand-in driver besides the CUDA calls. Find these with
// library_function in "libcuda.so.1"; a real driver has none of them.
#ifndef THIMBLE_STANDIN_STANDIN_H
#define THIMBLE_STANDIN_STANDIN_H

#include <stdbool.h>

// Since the process began, or as things stand.
#define STANDIN_COUNTERS(X)                                                                        \
    X(calls)             /* that could have been made to fail */                                   \
    X(injected_failures) /* calls that were */                                                     \
    X(allocations)                                                                                 \
    X(live_allocations)                                                                            \
    X(live_bytes)                                                                                  \
    X(peak_bytes)                                                                                  \
    X(live_objects) /* modules, streams, events, graphs and executable graphs */                   \
    X(context_references)                                                                          \
    X(stack_limit)                                                                                 \
    X(launches) /* by cuLaunchKernel */                                                            \
    X(kernels_run)                                                                                 \
    X(graph_instantiations)                                                                        \
    X(graph_launches)                                                                              \
    X(node_updates)                                                                                \
    X(synchronizations)                                                                            \
    X(bytes_to_device)                                                                             \
    X(bytes_to_host)

#define STANDIN_COUNTER_AS_FIELD(name) long long name;

typedef struct StandinCounts {
    STANDIN_COUNTERS(STANDIN_COUNTER_AS_FIELD)
} StandinCounts;

typedef StandinCounts StandinReadCounts(void);
StandinReadCounts standin_read_counts;

// Makes the nth call from now, counting from 1, fail for lack of memory, and with `persist` every
// later one. 0 stops it. Calls that release something are not counted and never fail.
typedef void StandinFailCall(long long nth, bool persist);
StandinFailCall standin_fail_call;

#endif
