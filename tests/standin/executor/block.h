// The running block, as its instructions see it.
#ifndef THIMBLE_STANDIN_BLOCK_H
#define THIMBLE_STANDIN_BLOCK_H

#include "executor/executor.h"
#include "executor/guarded.h"

extern Machine machine;
extern Guarded block_memory; // of the running block

// An instruction of a whole warp. `operands` has what each lane passed to join_warp.
typedef void WarpInstruction(void *const operands[WARP_SIZE]);

// Returns once every lane has called it and the instruction has run.
void join_warp(WarpInstruction *instruction, void *operands);

// ---- shared_memory.c ----

// Faults unless 16 aligned bytes at that address are inside the block's shared memory.
char *shared_vector(unsigned address, const char *instruction);
unsigned shared_address(const void *pointer);
void copy_async(unsigned destination, const void *source, int bytes);
void copy_async_short(unsigned destination, const void *source, int bytes);
void commit_copies(void);
void wait_for_copies(int pending);
void forget_copies(unsigned thread);
int copy_box(unsigned destination, const void *map, const int *corner, int rank);

// ---- warp_group.c ----

void multiply_panels(void *sums, PanelKind kind, int width, unsigned left, unsigned right);
void commit_products(void);
void wait_for_products(int pending);

// ---- warp.c ----

float half_to_float(unsigned short bits);
unsigned exchange_in_warp(unsigned word, int mask);
void load_matrices(unsigned *words, unsigned address);
void load_matrices_transposed(unsigned *words, unsigned address);
void multiply_byte_matrices(int *sums, const unsigned *left, const unsigned *right, bool is_signed);
void multiply_quads(float *sums, const unsigned *left, const unsigned *right);
void multiply_bfloat_matrices(float *sums, const unsigned *left, const unsigned *right);
void multiply_matrices(float *sums, const unsigned *left, const unsigned *right);

#endif
