#include "commands/commands.h"

#include "arguments/mentions.h"
#include "base/cuda_facts.h"
#include "base/system.h"
#include "builder/targets/cuda/device.h"
#include "machine/host.h"
#include "machine/jetson.h"
#include "machine/survey.h"
#include "output/report.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_GPUS = 16,
    COMMON_ARCHITECTURE = 75 // every NVRTC that Thimble can use knows it
};

typedef struct Findings {
    int64_t idle_process;
    Board board;
    int gpu_count;
    GpuSurvey gpus[MAX_GPUS];
    thimble_error no_gpu;    // why there is none
    CompilerSurvey compiler; // without a GPU, it can still build for other machines
} Findings;

// How a GPU multiplies in a narrow type, beside its FP32.
typedef struct Arithmetic {
    const char *name; // in JSON
    const char *advice;
} Arithmetic;

static Arithmetic arithmetic_of(Family family) {
    switch (family) {
    case FAMILY_FLOAT32:
        return (Arithmetic){"none", "saves memory, but computes in FP32"};
    case FAMILY_HALF2:
        return (Arithmetic){"pairs", "is fast: up to twice the arithmetic of FP32"};
    case FAMILY_DP4A:
        return (Arithmetic){"dp4a", "is fast: up to four times the arithmetic of FP32"};
    default:
        return (Arithmetic){"tensor cores", "is fast: it runs on tensor cores"};
    }
}

static void print_precisions(int architecture) {
    DeviceTraits traits = device_traits((GpuChoice){architecture});
    printf("  FP16    %s\n", arithmetic_of(traits.half_family).advice);
    printf("  INT8    %s\n", arithmetic_of(traits.int8_family).advice);
}

static SizeText measured_text(int64_t bytes) {
    return bytes == THIMBLE_UNKNOWN ? (SizeText){"unknown"} : size_text(bytes);
}

static void print_fixed_cost(FixedCost cost) {
    if (cost.allowed != THIMBLE_UNKNOWN) {
        printf("  budget  --fixed-cost %lldMiB, when building a --process-budget elsewhere\n",
               (long long)(cost.allowed / MIB));
    }
}

static void print_compiler(const CompilerSurvey *compiler) {
    if (compiler->version) {
        printf("  NVRTC   %s, %s\n", version_text(compiler->version).text, compiler->path);
    } else {
        printf("  NVRTC   none, which matters only when building for a GPU: %s\n",
               with_flags(compiler->problem.message).text);
    }
}

static void print_cost(const char *name, const ContextCost *cost, bool is_integrated) {
    printf("  %-24s %10s", name, measured_text(cost->host).text);
    if (is_integrated) {
        printf(" %14s\n", measured_text(cost->system).text);
    } else {
        printf(" %14s %14s\n", measured_text(cost->device).text,
               measured_text(cost->device_peak).text);
    }
}

static void print_costs(const GpuSurvey *gpu) {
    // Without nvmap, all that a Jetson tells is how much less memory is available.
    bool is_integrated = gpu->info.integrated && gpu->with_thimble.device == THIMBLE_UNKNOWN;
    printf("\n  %-24s %10s %s\n", "An empty context", "host",
           is_integrated ? " whole machine" : "        device  start-up peak");
    print_cost("by default", &gpu->by_default, is_integrated);
    print_cost("as Thimble sets it up", &gpu->with_thimble, is_integrated);
    printf(
        "\n  This comes on top of an engine's memory.total. It differs between GPUs mostly because"
        "\n  the driver reserves a stack for every thread that the GPU can hold, here on %d"
        "\n  multiprocessors. Thimble's kernels use no stack, so it gives that back, and it opens"
        "\n  one connection to the GPU instead of eight, which saves host memory. In a program of"
        "\n  your own, set the engine option exclusive_gpu and CUDA_DEVICE_MAX_CONNECTIONS=1.\n",
        gpu->info.multiprocessors);
    if (gpu->with_thimble.is_whole_device) {
        printf("  The device figures are the growth of the whole GPU's use, since the system does "
               "not\n  list this process. Other programs on the GPU disturb them.\n");
    }
}

static void print_gpu(int ordinal, const GpuSurvey *gpu, int64_t idle_process) {
    const thimble_gpu_info *info = &gpu->info;
    printf("\ncuda:%d: %s, sm_%d\n", ordinal, info->name, info->architecture);
    printf("  memory  %s%s\n", size_text(info->memory_bytes).text,
           info->integrated ? ", shared with the host" : "");
    printf("  driver  CUDA %s\n", version_text(info->driver_version).text);
    print_precisions(info->architecture);
    print_compiler(&gpu->compiler);
    if (gpu->problem.status == THIMBLE_OK) {
        print_fixed_cost(gpu_fixed_cost(gpu, idle_process));
        print_costs(gpu);
    } else {
        printf("  It cannot be used: %s\n", with_flags(gpu->problem.message).text);
    }
}

static void print_report(const Findings *machine) {
    printf("thimble %s\n\ncpu: %d usable cores\n", thimble_version(), usable_core_count());
    printf("  memory  %s, of which %s is available\n", measured_text(host_memory().installed).text,
           measured_text(host_memory().available).text);
    printf("  process %s before an engine is loaded\n", measured_text(machine->idle_process).text);
    print_fixed_cost(cpu_fixed_cost(machine->idle_process));
    print_board(&machine->board);
    for (int i = 0; i < machine->gpu_count; i++) {
        print_gpu(i, &machine->gpus[i], machine->idle_process);
    }
    if (machine->gpu_count == 0) {
        printf("\ncuda: %s\n", with_flags(machine->no_gpu.message).text);
        print_compiler(&machine->compiler);
    }
}

static void json_compiler(Json *json, const CompilerSurvey *compiler) {
    bool found = compiler->version != 0;
    json_open_object(json, "nvrtc");
    json_string(json, "version", found ? version_text(compiler->version).text : NULL);
    json_string(json, "path", found ? compiler->path : NULL);
    json_string(json, "problem", found ? NULL : with_flags(compiler->problem.message).text);
    json_close_object(json);
}

static void json_cost(Json *json, const char *key, const ContextCost *cost) {
    json_open_object(json, key);
    json_count(json, "host", cost->host);
    json_count(json, "device", cost->device);
    json_count(json, "device_peak", cost->device_peak);
    json_count(json, "system", cost->system);
    json_close_object(json);
}

static void json_gpu(Json *json, const GpuSurvey *gpu, int64_t idle_process) {
    const thimble_gpu_info *info = &gpu->info;
    char architecture[16];
    snprintf(architecture, sizeof architecture, "sm_%d", info->architecture);
    json_open_object(json, NULL);
    json_string(json, "name", info->name);
    json_string(json, "architecture", architecture);
    json_count(json, "multiprocessors", info->multiprocessors);
    json_count(json, "memory", info->memory_bytes);
    json_bool(json, "integrated", info->integrated);
    json_string(json, "driver_version", version_text(info->driver_version).text);
    DeviceTraits traits = device_traits((GpuChoice){info->architecture});
    json_string(json, "fp16_arithmetic", arithmetic_of(traits.half_family).name);
    json_string(json, "int8_arithmetic", arithmetic_of(traits.int8_family).name);
    json_compiler(json, &gpu->compiler);
    if (gpu->problem.status == THIMBLE_OK) {
        json_cost(json, "default_context", &gpu->by_default);
        json_cost(json, "thimble_context", &gpu->with_thimble);
        json_count(json, "fixed_cost", gpu_fixed_cost(gpu, idle_process).allowed);
    } else {
        json_string(json, "problem", with_flags(gpu->problem.message).text);
    }
    json_close_object(json);
}

static void print_json(const Findings *machine) {
    Json json = {0};
    json_open_report(&json);
    json_string(&json, "version", thimble_version());
    json_open_object(&json, "cpu");
    json_count(&json, "cores", usable_core_count());
    json_count(&json, "memory", host_memory().installed);
    json_count(&json, "idle_process", machine->idle_process);
    json_count(&json, "fixed_cost", cpu_fixed_cost(machine->idle_process).allowed);
    json_close_object(&json);
    json_board(&json, &machine->board);
    json_open_array(&json, "gpus");
    for (int i = 0; i < machine->gpu_count; i++) {
        json_gpu(&json, &machine->gpus[i], machine->idle_process);
    }
    json_close_array(&json);
    if (machine->gpu_count == 0) {
        json_string(&json, "problem", with_flags(machine->no_gpu.message).text);
        json_compiler(&json, &machine->compiler);
    }
    json_close_object(&json);
}

thimble_status command_doctor(const Options *options, thimble_error *error) {
    Findings *machine = calloc(1, sizeof *machine);
    if (!machine) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    machine->idle_process = idle_process_bytes();
    machine->board = board_read();
    for (int i = 0; i < MAX_GPUS; i++) {
        if (survey_gpu(i, SURVEY_EVERYTHING, &machine->gpus[i], &machine->no_gpu) != THIMBLE_OK) {
            break;
        }
        machine->gpu_count++;
    }
    if (machine->gpu_count == 0) {
        survey_compiler(&(thimble_gpu_info){.architecture = COMMON_ARCHITECTURE},
                        &machine->compiler);
    }
    if (options->json) {
        print_json(machine);
    } else {
        print_report(machine);
    }
    free(machine);
    return THIMBLE_OK;
}
