#include "output/report.h"

#include "arguments/shapes.h"
#include "base/cuda_facts.h"

#include <stdio.h>

// Goes up when a member of a JSON report changes its meaning or goes away.
enum {
    SCHEMA = 1
};

const char *device_name(const thimble_engine_info *info) {
    return info->device == THIMBLE_DEVICE_CUDA ? "cuda" : "cpu";
}

const char *precision_name(const thimble_engine_info *info) {
    if (info->precision == THIMBLE_PRECISION_INT8) {
        return "int8";
    }
    if (info->precision == THIMBLE_PRECISION_BF16) {
        return "bf16";
    }
    return info->precision == THIMBLE_PRECISION_FP16 ? "fp16" : "fp32";
}

void print_engine_heading(const char *path, const thimble_engine_info *info) {
    printf("%s: %s", path, device_name(info));
    for (int i = 0; i < info->architecture_count; i++) {
        printf(" sm_%d", info->architectures[i]);
    }
    bool names_weights = info->has_int8_weights && info->precision != THIMBLE_PRECISION_INT8;
    const char *weights = names_weights ? " with int8 weights" : "";
    printf(", %s%s\n", precision_name(info),
           info->has_int4_weights ? " with int4 weights" : weights);
}

void print_drivers(const thimble_engine_info *info) {
    for (int i = 0; i < info->architecture_count; i++) {
        printf("%s CUDA %s or later for sm_%d%s", i == 0 ? "  driver " : ",",
               version_text(info->oldest_drivers[i]).text, info->architectures[i],
               i + 1 == info->architecture_count ? "\n" : "");
    }
}

void print_budget(const thimble_engine_info *info) {
    if (info->budget == 0) {
        return;
    }
    printf("  budget  %s", size_text(info->budget).text);
    if (info->process_budget != 0) {
        printf(": %s for the process, less a fixed cost of %s",
               size_text(info->process_budget).text,
               size_text(info->process_budget - info->budget).text);
    }
    putchar('\n');
}

static void print_port_list(const char *kind, const thimble_port *ports, int count) {
    for (int i = 0; i < count; i++) {
        printf("  %-7s %s: %s %s\n", kind, ports[i].name, thimble_type_name(ports[i].type),
               port_shape_text(&ports[i]).text);
    }
}

// A model has dozens that are alike, so only the first of those is named.
static void print_states(const thimble_engine_info *info) {
    for (int first = 0, next = 0; first < info->state_count; first = next) {
        const thimble_state *state = &info->states[first];
        while (next < info->state_count && info->states[next].type == state->type &&
               info->states[next].axis == state->axis &&
               shapes_equal(&info->states[next].shape, &state->shape)) {
            next++;
        }
        printf("  %-7s %s", "state", state->name);
        if (next - first > 1) {
            printf(" and %d more", next - first - 1);
        }
        printf(": %s %s", thimble_type_name(state->type), written_shape(&state->shape).text);
        if (state->axis != THIMBLE_UNKNOWN) {
            int64_t bytes = (next - first) * (int64_t)thimble_type_size(state->type);
            for (int axis = 0; axis < state->shape.rank; axis++) {
                bytes *= axis == state->axis ? 1 : state->shape.dims[axis];
            }
            printf(", %s for each of %lld rows", size_text(bytes).text,
                   (long long)state->shape.dims[state->axis]);
        }
        printf("%s\n", state->is_appended ? "" : ", replaced in each run");
    }
}

void print_ports(const thimble_engine_info *info) {
    print_port_list("input", info->inputs, info->input_count);
    print_port_list("optional", info->inputs + info->input_count, info->optional_input_count);
    print_port_list("output", info->outputs, info->output_count);
    print_states(info);
}

void print_shapes(const thimble_engine_info *info, const thimble_shape *shapes) {
    for (int i = 0; i < info->input_count; i++) {
        thimble_port port = info->inputs[i];
        port.shape = shapes[i];
        printf(" %s=%s", port.name, port_shape_text(&port).text);
    }
}

void print_profile(const thimble_engine_info *info, int profile) {
    bool titled = false;
    for (int i = 0; i < info->input_count; i++) {
        const thimble_shape_range *values = stated_values(info, profile, i);
        const thimble_shape_range *range =
            values ? values : &info->ranges[profile * info->input_count + i];
        if (!values && (shapes_equal(&range->min, &range->max) || !shape_is_known(&range->max))) {
            continue;
        }
        if (!titled) {
            printf("\nProfile %d\n", profile);
            titled = true;
        }
        printf("  %s%s from %s to %s, best at %s\n", values ? "values of " : "",
               info->inputs[i].name, written_shape(&range->min).text,
               written_shape(&range->max).text, written_shape(&range->opt).text);
    }
}

static void print_size(const char *name, int64_t bytes) {
    printf("  %-12s %10s\n", name, size_text(bytes).text);
}

void print_memory(const thimble_engine_info *info, const thimble_memory *memory) {
    print_size("weights", memory->weights);
    print_size("code", memory->code);
    print_size("activations", memory->activations);
    if (memory->states != 0) {
        print_size("states", memory->states);
    }
    print_size("io", memory->io);
    print_size("bookkeeping", memory->bookkeeping);
    printf("  %-12s %10s", "total", size_text(memory->total).text);
    if (!info || info->device == THIMBLE_DEVICE_CUDA) {
        printf("  (host %s, device %s)", size_text(memory->host).text,
               size_text(memory->device).text);
    }
    putchar('\n');
    if (memory->streamed != 0) {
        printf("  Each run reads %s of weights from the file.\n", size_text(memory->streamed).text);
    }
    for (int i = 0; info && i < info->unbounded_size_count; i++) {
        printf("  The size \"%s\" comes from the data and has no bound, so memory follows it. To "
               "state one, build with --bound '%s=MAX'.\n",
               info->unbounded_sizes[i], info->unbounded_sizes[i]);
    }
}

void json_open_report(Json *json) {
    json_open_object(json, NULL);
    json_count(json, "schema", SCHEMA);
}

void json_engine_kind(Json *json, const thimble_engine_info *info) {
    json_string(json, "device", device_name(info));
    json_string(json, "precision", precision_name(info));
    json_bool(json, "int4_weights", info->has_int4_weights);
    json_bool(json, "int8_weights", info->has_int8_weights);
    json_open_array(json, "architectures");
    for (int i = 0; i < info->architecture_count; i++) {
        char name[16];
        snprintf(name, sizeof name, "sm_%d", info->architectures[i]);
        json_string(json, NULL, name);
    }
    json_close_array(json);
    json_open_array(json, "oldest_drivers");
    for (int i = 0; i < info->architecture_count; i++) {
        json_string(json, NULL, version_text(info->oldest_drivers[i]).text);
    }
    json_close_array(json);
}

void json_budget(Json *json, const thimble_engine_info *info) {
    bool for_process = info->process_budget != 0;
    json_count(json, "budget", info->budget != 0 ? info->budget : THIMBLE_UNKNOWN);
    json_count(json, "process_budget", for_process ? info->process_budget : THIMBLE_UNKNOWN);
    json_count(json, "fixed_cost",
               for_process ? info->process_budget - info->budget : THIMBLE_UNKNOWN);
}

void json_input_shapes(Json *json, const thimble_engine_info *info, const thimble_shape *shapes) {
    json_open_object(json, "shapes");
    for (int i = 0; i < info->input_count; i++) {
        json_shape(json, info->inputs[i].name, &shapes[i]);
    }
    json_close_object(json);
}

static void json_port_list(Json *json, const char *key, const thimble_port *ports, int count) {
    json_open_array(json, key);
    for (int i = 0; i < count; i++) {
        json_open_object(json, NULL);
        json_string(json, "name", ports[i].name);
        json_string(json, "type", thimble_type_name(ports[i].type));
        json_shape(json, "shape", &ports[i].shape);
        json_close_object(json);
    }
    json_close_array(json);
}

void json_ports(Json *json, const thimble_engine_info *info) {
    json_port_list(json, "inputs", info->inputs, info->input_count);
    json_port_list(json, "optional_inputs", info->inputs + info->input_count,
                   info->optional_input_count);
    json_port_list(json, "outputs", info->outputs, info->output_count);
    json_open_array(json, "states");
    for (int i = 0; i < info->state_count; i++) {
        const thimble_state *state = &info->states[i];
        json_open_object(json, NULL);
        json_string(json, "name", state->name);
        json_string(json, "type", thimble_type_name(state->type));
        json_shape(json, "shape", &state->shape);
        json_count(json, "axis", state->axis);
        json_bool(json, "is_appended", state->is_appended);
        json_close_object(json);
    }
    json_close_array(json);
}

void json_profile_ranges(Json *json, const thimble_engine_info *info, int profile) {
    json_open_object(json, "ranges");
    for (int i = 0; i < info->input_count; i++) {
        const thimble_shape_range *range = &info->ranges[profile * info->input_count + i];
        json_open_object(json, info->inputs[i].name);
        json_shape(json, "min", &range->min);
        json_shape(json, "opt", &range->opt);
        json_shape(json, "max", &range->max);
        json_close_object(json);
    }
    json_close_object(json);
}

void json_memory(Json *json, const char *key, const thimble_memory *memory) {
    json_open_object(json, key);
    json_count(json, "weights", memory->weights);
    json_count(json, "code", memory->code);
    json_count(json, "activations", memory->activations);
    json_count(json, "states", memory->states);
    json_count(json, "io", memory->io);
    json_count(json, "bookkeeping", memory->bookkeeping);
    json_count(json, "total", memory->total);
    json_count(json, "host", memory->host);
    json_count(json, "device", memory->device);
    json_count(json, "streamed", memory->streamed);
    json_close_object(json);
}

void json_step(Json *json, const thimble_step_info *step) {
    json_string(json, "name", step->name);
    json_open_array(json, "nodes");
    for (int i = 0; i < step->node_count; i++) {
        json_string(json, NULL, step->nodes[i]);
    }
    json_close_array(json);
    json_string(json, "kernel", step->kernel);
    json_count(json, "live_bytes", step->live_bytes);
    json_count(json, "runs", step->runs);
    json_count(json, "streamed_bytes", step->streamed_bytes);
    json_count(json, "operations", step->operations);
    json_count(json, "least_bytes", step->least_bytes);
}
