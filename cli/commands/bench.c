#include "commands/commands.h"

#include "inference/inference.h"
#include "inference/timing.h"
#include "machine/floor.h"
#include "machine/jetson.h"
#include "output/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct Bench {
    Inference inference;
    Timing timing;
    double end_to_end_ms;
    Board board; // as it was while busy
    PeakRates rates;
    int step_count;
    double *step_ms;
    double step_total_ms;
    int next_step; // while the steps are being printed
    Json json;
} Bench;

typedef void (*StepVisitor)(void *bench, const thimble_step_info *step);

static thimble_status visit_steps(Bench *bench, StepVisitor visit, thimble_error *error) {
    const thimble_prediction_details details = {.visit_step = visit, .user = bench};
    thimble_memory memory;
    return thimble_engine_predict(bench->inference.engine, &bench->inference.usage, &memory,
                                  &details, error);
}

static void count_step(void *user, const thimble_step_info *step) {
    (void)step;
    ((Bench *)user)->step_count++;
}

static thimble_status time_layers(Bench *bench, thimble_error *error) {
    const Inference *inference = &bench->inference;
    if (inference->info->device == THIMBLE_DEVICE_CUDA) {
        thimble_gpu_info gpu;
        TRY(thimble_gpu_query(inference->options->build.gpu, &gpu, error));
        bench->rates = peak_rates(&gpu, inference->info);
    }
    TRY(visit_steps(bench, count_step, error));
    bench->step_ms = calloc((size_t)bench->step_count + 1, sizeof(double));
    if (!bench->step_ms) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    TRY(time_steps(inference->context, bench->step_count, bench->step_ms, error));
    for (int i = 0; i < bench->step_count; i++) {
        bench->step_total_ms += bench->step_ms[i];
    }
    return THIMBLE_OK;
}

static void print_layer(void *user, const thimble_step_info *step) {
    Bench *bench = user;
    double milliseconds = bench->step_ms[bench->next_step];
    double share = bench->step_total_ms > 0 ? 100 * milliseconds / bench->step_total_ms : 0;
    printf("  %4d %9.4f %5.1f%%", bench->next_step++, milliseconds, share);
    double least = floor_milliseconds(bench->rates, step);
    if (isnan(least)) {
        printf(" %9s", "-");
    } else {
        printf(" %9.4f", least);
    }
    printf("  %-40s  %s\n", step->name, step->kernel);
}

static void json_layer(void *user, const thimble_step_info *step) {
    Bench *bench = user;
    json_open_object(&bench->json, NULL);
    json_step(&bench->json, step);
    json_number(&bench->json, "ms", bench->step_ms[bench->next_step++]);
    json_number(&bench->json, "floor_ms", floor_milliseconds(bench->rates, step));
    json_close_object(&bench->json);
}

static thimble_status print_report(Bench *bench, thimble_error *error) {
    const Inference *inference = &bench->inference;
    const Options *options = inference->options;
    const Timing *timing = &bench->timing;
    print_engine_heading(options->files[0], inference->info);
    printf("  shapes ");
    print_shapes(inference->info, inference->shapes);
    printf("\n  time    %.3f ms median, %.3f ms p99, over %" PRId64 " runs\n", timing->median_ms,
           timing->p99_ms, timing->runs);
    if (inference->info->device == THIMBLE_DEVICE_CUDA) {
        printf("          %.3f ms median from host memory to host memory\n", bench->end_to_end_ms);
    }
    printf("  start   ");
    if (options->is_model) {
        printf("%.0f ms to %s, ", inference->built.build_ms,
               inference->built.file.was_cached ? "find the engine in the cache" : "build");
    }
    printf("%.1f ms to load, %.3f ms for the first run\n", inference->load_ms,
           inference->first_run_ms);
    print_inference_memory(inference);
    print_board(&bench->board);
    if (options->layers) {
        printf("\n  %4s %9s %6s %9s  %-40s  %s\n", "step", "ms", "share", "floor", "name",
               "kernel");
        TRY(visit_steps(bench, print_layer, error));
    }
    return THIMBLE_OK;
}

static thimble_status print_json(Bench *bench, thimble_error *error) {
    Json *json = &bench->json;
    json_open_report(json);
    json_number(json, "median_ms", bench->timing.median_ms);
    json_number(json, "p99_ms", bench->timing.p99_ms);
    json_number(json, "min_ms", bench->timing.min_ms);
    json_count(json, "runs", bench->timing.runs);
    json_number(json, "end_to_end_ms", bench->end_to_end_ms);
    json_inference(json, &bench->inference);
    json_board(json, &bench->board);
    if (bench->inference.options->layers) {
        json_open_array(json, "layers");
        TRY(visit_steps(bench, json_layer, error));
        json_close_array(json);
    }
    json_close_object(json);
    return THIMBLE_OK;
}

static thimble_status measure(Bench *bench, const Options *options, thimble_error *error) {
    Inference *inference = &bench->inference;
    TRY(inference_run_once(inference, options, error));
    TRY(time_runs(inference->context, options->duration_seconds, &bench->timing, error));
    bench->board = board_read();
    bench->end_to_end_ms = bench->timing.median_ms;
    if (inference->info->device == THIMBLE_DEVICE_CUDA) {
        TRY(time_with_copies(inference->context, options->duration_seconds / 4,
                             &bench->end_to_end_ms, error));
    }
    gauge_note(&inference->gauge, "timed the runs");
    if (options->layers) {
        TRY(time_layers(bench, error));
    }
    return options->json ? print_json(bench, error) : print_report(bench, error);
}

thimble_status command_bench(const Options *options, thimble_error *error) {
    Bench bench = {0};
    thimble_status status = measure(&bench, options, error);
    inference_close(&bench.inference);
    free(bench.step_ms);
    return status;
}
