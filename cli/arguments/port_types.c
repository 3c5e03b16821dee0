#include "arguments/port_types.h"

#include "base/element.h"

thimble_status adopt_port_types(const thimble_engine *engine, thimble_builder *builder,
                                thimble_error *error) {
    const thimble_engine_info *info = thimble_engine_get_info(engine);
    int count = 0;
    const thimble_port *inputs = thimble_builder_all_inputs(builder, &count);
    for (int i = 0; i < count; i++) {
        const char *name = inputs[i].name;
        int index = 0;
        if (thimble_engine_find_input(engine, name, &index, NULL) != THIMBLE_OK) {
            continue; // it was pinned
        }
        thimble_status status =
            thimble_builder_set_input_type(builder, name, info->inputs[index].type, error);
        if (status != THIMBLE_OK) {
            error_append(
                error, ". Give the model, and any --input-format, that the engine was built with");
            return status;
        }
    }
    // An output that the model lacks is reported when the two are compared.
    for (int i = 0; i < info->output_count; i++) {
        const thimble_port *output = &info->outputs[i];
        if (type_is_float(output->type)) {
            thimble_builder_set_output_type(builder, output->name, output->type, NULL);
        }
    }
    return THIMBLE_OK;
}
