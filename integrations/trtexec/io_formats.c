#include "io_formats.h"

#include "arguments/wrong.h"
#include "base/text.h"
#include "items.h"

#include <string.h>

static const struct {
    const char *name;
    thimble_type type;
} TYPES[] = {
    {"fp32", THIMBLE_FLOAT32}, {"fp16", THIMBLE_FLOAT16}, {"bf16", THIMBLE_BFLOAT16},
    {"int32", THIMBLE_INT32},  {"int64", THIMBLE_INT64},  {"int8", THIMBLE_INT8},
    {"uint8", THIMBLE_UINT8},  {"bool", THIMBLE_BOOL},
};

static thimble_status parse_type(const char *name, thimble_type *type, thimble_error *error) {
    error_set(error, THIMBLE_ERROR_ARGUMENT, "\"%s\" is not one of", name);
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        if (strcmp(name, TYPES[i].name) == 0) {
            *type = TYPES[i].type;
            return THIMBLE_OK;
        }
        error_append(error, "%s %s", i ? "," : "", TYPES[i].name);
    }
    return THIMBLE_ERROR_ARGUMENT;
}

thimble_status format_parse(Item *item, char *text, thimble_error *error) {
    if (strchr(text, ':')) {
        TRY(parse_type(cut_at(&text, ':'), &item->type, error));
    }
    while (text) {
        if (strcmp(cut_at(&text, '+'), "chw") == 0) {
            return THIMBLE_OK;
        }
    }
    return WRONG(error, "Thimble's inputs and outputs are row-major, so the layout must be chw");
}

// The inputs, or the outputs.
typedef struct Side {
    ItemRole role;
    const thimble_port *ports;
    int count;
} Side;

static thimble_status check_count(const Settings *settings, const Side *side,
                                  thimble_error *error) {
    int given = count_items(settings, side->role);
    if (given > 1 && given != side->count) {
        const char *kind = side->role == ROLE_INPUT_FORMAT ? "input" : "output";
        return WRONG(error, "--%sIOFormats has %d formats; give 1, or one for each %s, which is %d",
                     kind, given, kind, side->count);
    }
    return THIMBLE_OK;
}

// Formats go to the ports in order, and a single one to all.
static thimble_type wanted_type(const Settings *settings, const Side *side, int port) {
    thimble_type wanted = 0;
    int place = 0;
    for (int i = 0; i < settings->item_count && place <= port; i++) {
        if (settings->items[i].role == side->role) {
            wanted = settings->items[i].type;
            place++;
        }
    }
    return wanted ? wanted : side->ports[port].type;
}

static thimble_status set_types(const Settings *settings, const Side *side,
                                thimble_builder *builder, thimble_error *error) {
    TRY(check_count(settings, side, error));
    for (int i = 0; i < side->count; i++) {
        const thimble_port *port = &side->ports[i];
        thimble_type type = wanted_type(settings, side, i);
        if (type == port->type) {
            continue;
        }
        if (side->role == ROLE_INPUT_FORMAT) {
            TRY(thimble_builder_set_input_type(builder, port->name, type, error));
        } else {
            TRY(thimble_builder_set_output_type(builder, port->name, type, error));
        }
    }
    return THIMBLE_OK;
}

thimble_status apply_formats(const Settings *settings, thimble_builder *builder,
                             thimble_error *error) {
    Side inputs = {.role = ROLE_INPUT_FORMAT};
    inputs.ports = thimble_builder_inputs(builder, &inputs.count);
    TRY(set_types(settings, &inputs, builder, error));
    if (count_items(settings, ROLE_OUTPUT_FORMAT) == 0) {
        return THIMBLE_OK;
    }
    Side outputs = {.role = ROLE_OUTPUT_FORMAT};
    TRY(thimble_builder_check(builder, &outputs.ports, &outputs.count, error));
    return set_types(settings, &outputs, builder, error);
}

static thimble_status check_types(const Settings *settings, const Side *side,
                                  thimble_error *error) {
    TRY(check_count(settings, side, error));
    for (int i = 0; i < side->count; i++) {
        const thimble_port *port = &side->ports[i];
        thimble_type type = wanted_type(settings, side, i);
        if (type != port->type) {
            return WRONG(
                error,
                "\"%s\" is %s in the engine, and not %s; build it again with this I/O format",
                port->name, thimble_type_name(port->type), thimble_type_name(type));
        }
    }
    return THIMBLE_OK;
}

thimble_status check_formats(const Settings *settings, const thimble_engine_info *engine,
                             thimble_error *error) {
    const Side inputs = {ROLE_INPUT_FORMAT, engine->inputs, engine->input_count};
    const Side outputs = {ROLE_OUTPUT_FORMAT, engine->outputs, engine->output_count};
    TRY(check_types(settings, &inputs, error));
    return check_types(settings, &outputs, error);
}
