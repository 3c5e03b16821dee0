// What a kernel built for the host and the stand-in driver know of each other. C and C++ read it.
#ifndef THIMBLE_STANDIN_MACHINE_CUH
#define THIMBLE_STANDIN_MACHINE_CUH

// What a wgmma's left operand holds.
typedef enum PanelKind {
    PANEL_HALVES,
    PANEL_SIGNED_BYTES,
    PANEL_UNSIGNED_BYTES,
    PANEL_BFLOATS
} PanelKind;

// The GPU as the running thread sees it. ptx.cuh says what the functions do.
// The kernels in tests/engines were built against this and HostKernel, so both grow at their end.
typedef struct Machine {
    struct {
        unsigned x, y, z;
    } thread, block, block_size, grid_size;
    char *shared_memory;

    // Prints the message with the kernel, block and thread, and aborts.
    void (*fault)(const char *format, ...);
    float (*half_to_float)(unsigned short bits);
    unsigned short (*float_to_half)(float value);
    void (*block_barrier)(void);
    unsigned (*exchange_in_warp)(unsigned word, int mask);
    unsigned (*shared_address)(const void *pointer);
    void (*copy_async)(unsigned destination, const void *source, int bytes);
    void (*copy_async_short)(unsigned destination, const void *source, int bytes);
    void (*commit_copies)(void);
    void (*wait_for_copies)(int pending);
    void (*load_matrices)(unsigned *words, unsigned address);
    void (*load_matrices_transposed)(unsigned *words, unsigned address);
    void (*multiply_matrices)(float *sums, const unsigned *left, const unsigned *right);
    void (*multiply_quads)(float *sums, const unsigned *left, const unsigned *right);
    void (*multiply_byte_matrices)(int *sums, const unsigned *left, const unsigned *right,
                                   bool is_signed);
    void (*cluster_barrier)(int blocks);
    const char *(*shared_memory_of)(int rank);
    void (*multiply_panels)(void *sums, PanelKind kind, int width, unsigned left, unsigned right);
    void (*commit_products)(void);
    void (*wait_for_products)(int pending);
    long long stack_limit; // the context's, in bytes
    void (*multiply_bfloat_matrices)(float *sums, const unsigned *left, const unsigned *right);
    // A thread sleeps until any other calls `wake_all`.
    void (*sleep)(void);
    void (*wake_all)(void);
    // Returns the bytes in the box. For an im2col map, the reaches count as two more axes.
    int (*copy_box)(unsigned destination, const void *map, const int *corner, int rank);
} Machine;

// Each module exports a function, `standin_kernel`, that returns a pointer to one of these.
typedef struct HostKernel {
    const char *name;
    int most_threads; // from __launch_bounds__
    int parameter_count;
    const bool *is_pointer; // for each parameter
    void (*run_thread)(const Machine *machine, const unsigned long long *parameters);
} HostKernel;

#endif
