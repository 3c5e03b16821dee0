// Writing the words of one launch.
#ifndef THIMBLE_BUILDER_TARGETS_CPU_ENCODER_H
#define THIMBLE_BUILDER_TARGETS_CPU_ENCODER_H

#include "builder/targets/cpu/formula.h"

typedef struct Encoder {
    Graph *graph;
    PlanBuilder *plan;
    CpuLaunch launch;
    // For each thread: the scratch that would make it faster, if that is more than it needs.
    size_t welcome_scratch;
    size_t spare_scratch; // or how much more than it needs would do so
    WordList operands;
    WordList words; // of the parts
} Encoder;

Encoder encoder_begin(Graph *graph, PlanBuilder *plan, CpuLaunchKind kind);
// Gives the launch the scratch that its parts need, and adds it to the plan.
void encoder_finish(Encoder *encoder, const char *kernel);

// The launch's operand for one of the plan's buffers.
uint32_t encode_operand(Encoder *encoder, uint32_t buffer);
CpuRange encode_range(Encoder *encoder, Window window);
// Appends a structure of cpu_launch.h.
void encode_words(Encoder *encoder, const void *structure, size_t bytes);
void encode_formula(Encoder *encoder, const Formula *formula, const Axis *axes, int axis_count);

#endif
