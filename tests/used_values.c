// Usage: used_values ENGINE
// Prints a line such as "StepKind 3" for each value of src/format's enumerations in an engine.
#include "format/cpu_attention.h"
#include "runtime/engine.h"

#include <stdio.h>

#define NOTE(enumeration, value) printf(#enumeration " %d\n", (int)(enumeration)(value))

static void note_formula(const CpuFormula *formula) {
    for (uint32_t i = 0; i < formula->counts.instructions; i++) {
        NOTE(Operation, formula->instructions[i].op);
        NOTE(ValueType, formula->instructions[i].type);
    }
}

static void note_map(CpuWords *words) {
    CpuMap map;
    cpu_read_map(words, &map);
    note_formula(&map.formula);
}

static void note_product(const CpuProduct *product) {
    NOTE(CpuWeightLayout, product->header->weight_layout);
    for (uint32_t i = 0; i < product->header->piece_count; i++) {
        note_formula(&product->pieces[i].formula);
    }
    note_formula(&product->weights);
    note_formula(&product->epilogue);
}

static void note_projection(CpuWords *words) {
    CpuProjection projection = {0};
    cpu_read_projection(words, &projection);
    for (uint32_t i = 0; i < projection.header->product_count; i++) {
        note_product(&projection.products[i]);
    }
}

static void note_chain(CpuWords *words) {
    CpuChain chain = {0};
    cpu_read_chain(words, &chain);
    for (uint32_t i = 0; i < chain.header->product_count; i++) {
        note_product(&chain.products[i]);
    }
}

static void note_algorithm(const Plan *plan, CpuWords *words) {
    CpuAlgorithm algorithm;
    cpu_read_algorithm(words, &algorithm);
    NOTE(AlgorithmKind, algorithm.header->kind);
    if (algorithm.header->kind == ALGORITHM_REGIONS) {
        NOTE(RegionPooling, plan->sizes[algorithm.arguments[REGIONS_POOLING]].value.integer);
    } else if (algorithm.header->kind == ALGORITHM_RECURRENCE) {
        NOTE(RecurrentCell, plan->sizes[algorithm.arguments[RECURRENCE_CELL]].value.integer);
        for (uint32_t i = 0; i < algorithm.header->input_count; i++) {
            if (algorithm.inputs[i].operand != CPU_NONE) {
                NOTE(RecurrenceInput, i);
            }
        }
    }
}

static void note_attention(CpuWords *words) {
    CpuAttention attention;
    cpu_read_attention(words, &attention);
    NOTE(ZeroedRows, attention.header->zeroed_rows);
    for (int role = 0; role < CPU_ATTENTION_ROLE_COUNT; role++) {
        if (attention.header->roles >> role & 1) {
            NOTE(CpuAttentionRole, role);
            note_formula(&attention.formulas[role]);
        }
    }
}

static void note_cpu_launch(const Plan *plan, const PlanStep *step) {
    CpuWords words = {step->words, step->word_count};
    const CpuLaunch *launch = cpu_read_launch(&words);
    NOTE(CpuLaunchKind, launch->kind);
    for (uint32_t part = 0; part < launch->part_count; part++) {
        if (launch->kind == CPU_LAUNCH_MAP) {
            note_map(&words);
        } else if (launch->kind == CPU_LAUNCH_PRODUCT ||
                   launch->kind == CPU_LAUNCH_SHORTCUT_PRODUCT) {
            CpuProduct product = {0};
            cpu_read_product_part(launch->kind, &words, &product);
            note_product(&product);
            for (int kind = 0; product.shortcuts && kind < CPU_SHORTCUT_COUNT; kind++) {
                if (product.shortcuts->allowed >> kind & 1) {
                    NOTE(CpuShortcut, kind);
                }
            }
        } else if (launch->kind == CPU_LAUNCH_ALGORITHM) {
            note_algorithm(plan, &words);
        } else if (launch->kind == CPU_LAUNCH_ATTENTION) {
            note_attention(&words);
        } else if (launch->kind == CPU_LAUNCH_PROJECTION) {
            note_projection(&words);
        } else if (launch->kind == CPU_LAUNCH_CHAIN) {
            note_chain(&words);
        }
    }
}

static void note_program(const Plan *plan, const PlanProgram *program) {
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        NOTE(BufferKind, program->buffers[i].kind);
    }
    for (uint32_t i = 0; i < program->step_count; i++) {
        const PlanStep *step = &program->steps[i];
        NOTE(StepKind, step->kind);
        if (step->kind == STEP_LAUNCH && plan->device == THIMBLE_DEVICE_CPU) {
            note_cpu_launch(plan, step);
        }
    }
}

static void note_plan(const Plan *plan) {
    for (uint32_t i = 0; i < plan->size_count; i++) {
        NOTE(Operation, plan->sizes[i].op);
    }
    for (uint32_t i = 0; i < plan->constraint_count; i++) {
        NOTE(ConstraintKind, plan->constraints[i].kind);
    }
    for (uint32_t i = 0; i < plan->check_count; i++) {
        NOTE(CheckKind, plan->checks[i].kind);
    }
    for (uint32_t i = 0; i < plan->target_count * plan->profile_count; i++) {
        note_program(plan, &plan->programs[i]);
    }
}

int main(int count, char **arguments) {
    thimble_engine *engine = NULL;
    thimble_error error = {.message = "usage: used_values ENGINE"};
    const thimble_engine_options options = {.plan_only = true};
    if (count != 2 || thimble_engine_load(arguments[1], &options, &engine, &error) != THIMBLE_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    for (int section = 0; section < SECTION_KIND_COUNT; section++) {
        if (engine->header.sections[section].size > 0) {
            NOTE(SectionKind, section);
        }
    }
    note_plan(&engine->plan);
    thimble_engine_destroy(engine);
    return 0;
}
