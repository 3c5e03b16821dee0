#include "choices.h"

#include "base/notice.h"
#include "base/shape.h"

#include <stdlib.h>

// A variable holds the profiles of all a program's models, so each takes the entries for its own.
static thimble_status add_profiles(const EngineLoader *loader, thimble_builder *builder,
                                   thimble_error *error) {
    int count = 0;
    const thimble_profile_entry *entries = NULL;
    for (int i = 0; (entries = thimble_settings_profile(loader->given, i, &count)); i++) {
        thimble_profile_entry *own = calloc((size_t)count + 1, sizeof *own);
        if (!own) {
            return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
        }
        int kept = 0;
        for (const thimble_profile_entry *entry = entries; entry < entries + count; entry++) {
            if (ports_find_input(loader->ports, entry->input)) {
                own[kept++] = *entry;
            } else {
                give_notice(&loader->logger, "a model has no input \"%s\" for its profile",
                            entry->input);
            }
        }
        thimble_status status =
            kept ? thimble_builder_add_profile(builder, own, kept, error) : THIMBLE_OK;
        free(own);
        TRY(status);
    }
    return THIMBLE_OK;
}

thimble_status give_choices(const EngineLoader *loader, thimble_builder *builder,
                            thimble_error *error) {
    TRY(thimble_settings_apply(loader->for_any_model, builder, error));
    if (!loader->needs_shapes) {
        TRY(add_profiles(loader, builder, error));
    }
    const char *size = NULL;
    int64_t max = 0;
    for (int i = 0; (size = thimble_settings_bound(loader->given, i, &max)); i++) {
        TRY(thimble_builder_offer_bound(builder, size, max, error));
    }
    for (int i = 0; i < ports_input_count(loader->ports); i++) {
        const ListedPort *input = ports_input(loader->ports, i);
        for (int axis = 0; axis < input->port.shape.rank; axis++) {
            if (input->untied_axes >> axis & 1) {
                TRY(thimble_builder_untie_axis(builder, input->port.name, axis, error));
            }
        }
        if (input->has_override && shape_is_known(&input->port.shape)) {
            TRY(thimble_builder_set_shape(builder, input->port.name, &input->port.shape, error));
        }
    }
    for (int i = 0; i < loader->assumption_count; i++) {
        const InputAssumption *input = &loader->assumptions[i];
        if (input->pin) {
            const thimble_tensor value = {input->pin->type, input->shape, THIMBLE_HOST,
                                          input->pin->data};
            TRY(thimble_builder_pin(builder, input->port->name, &value, error));
        } else if (loader->needs_shapes && input->shape.rank != THIMBLE_UNKNOWN) {
            TRY(thimble_builder_set_shape(builder, input->port->name, &input->shape, error));
        }
    }
    return THIMBLE_OK;
}

static bool has_profile(const EngineLoader *loader) {
    int count = 0;
    const thimble_profile_entry *entries = thimble_settings_profile(loader->given, 0, &count);
    bool has = false;
    for (int i = 0; entries && i < count; i++) {
        has |= ports_find_input(loader->ports, entries[i].input) != NULL;
    }
    return has;
}

bool lacks_largest_shapes(const EngineLoader *loader) {
    bool is_dynamic = false;
    for (int i = 0; i < loader->ports->inputs.count; i++) {
        is_dynamic |= !shape_is_known(&loader->ports->inputs.items[i].port.shape);
    }
    return loader->build.budget && is_dynamic && !has_profile(loader);
}
