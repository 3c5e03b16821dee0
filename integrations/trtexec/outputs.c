#include "outputs.h"

#include "arguments/shapes.h"
#include "console.h"
#include "items.h"
#include "json_file.h"
#include "output/elements.h"
#include "profiles.h"

void print_bindings(const BoundContext *bound) {
    const Session *session = bound->session;
    for (int i = 0; i < session_port_count(session); i++) {
        const char *name = session_port(session, i)->name;
        bool is_input = i < session->info->input_count;
        const Item *file = find_item(session->settings, ROLE_INPUT_FILE, 0, name);
        const thimble_shape *values =
            is_input ? run_values(session->settings, session->info, i) : NULL;
        if (is_input && file) {
            say("Using values loaded from %s for input %s", file->value, name);
        } else if (values) {
            say("Using the values %s for input %s", written_shape(values).text, name);
        } else if (is_input) {
            say("Using random values for input %s", name);
        }
        say("%s binding for %s with dimensions %s is created.", is_input ? "Input" : "Output", name,
            written_shape(&bound->ports[i].host.shape).text);
    }
}

static thimble_status dump_outputs(const BoundContext *bound, thimble_error *error) {
    const thimble_engine_info *info = bound->session->info;
    say("Output Tensors:");
    for (int i = 0; i < info->output_count; i++) {
        thimble_tensor output;
        TRY(host_output(bound, i, &output, error));
        say("%s: (%s)", info->outputs[i].name, written_shape(&output.shape).text);
        size_t count = (size_t)shape_elements(&output.shape);
        begin_line();
        for (size_t k = 0; k < count; k++) {
            printf("%s%s", k ? " " : "", element_text(&output, k).text);
        }
        end_line();
    }
    return THIMBLE_OK;
}

static void write_output(Json *json, const char *name, const thimble_tensor *output) {
    json_open_object(json, NULL);
    json_string(json, "name", name);
    json_string(json, "dimensions", written_shape(&output->shape).text);
    json_open_array(json, "values");
    size_t count = (size_t)shape_elements(&output->shape);
    for (size_t i = 0; i < count; i++) {
        json_element(json, NULL, output, i);
    }
    json_close_array(json);
    json_close_object(json);
}

static thimble_status export_outputs(const BoundContext *bound, const char *path,
                                     thimble_error *error) {
    const thimble_engine_info *info = bound->session->info;
    JsonFile file;
    TRY(json_file_open(&file, path, error));
    json_open_array(&file.json, NULL);
    for (int i = 0; i < info->output_count; i++) {
        thimble_tensor output;
        if (host_output(bound, i, &output, &file.failure) == THIMBLE_OK) {
            write_output(&file.json, info->outputs[i].name, &output);
        }
    }
    json_close_array(&file.json);
    return json_file_close(&file, error);
}

thimble_status report_outputs(const BoundContext *bound, thimble_error *error) {
    const Settings *settings = bound->session->settings;
    if (settings->dumps_output) {
        TRY(dump_outputs(bound, error));
    }
    return settings->output_path ? export_outputs(bound, settings->output_path, error) : THIMBLE_OK;
}
