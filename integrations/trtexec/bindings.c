#include "bindings.h"

#include "arguments/shapes.h"
#include "base/element.h"
#include "base/file.h"
#include "base/pages.h"
#include "items.h"
#include "profiles.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// Whole pages, so that they can be page-locked, and never none, so that an empty tensor has an
// address.
static size_t held_bytes(const PortBuffer *buffer) {
    return (buffer->bytes / page_size() + 1) * page_size();
}

static thimble_status allocate(const BoundContext *bound, int index, const thimble_shape *shape,
                               thimble_error *error) {
    const thimble_port *port = session_port(bound->session, index);
    PortBuffer *buffer = &bound->ports[index];
    int64_t bytes = tensor_bytes(port->type, shape);
    if (bytes >= 0) {
        buffer->bytes = (size_t)bytes;
        buffer->host = (HostTensor){port->type, *shape, (size_t)shape_elements(shape),
                                    pages_allocate(held_bytes(buffer))};
    }
    bool is_allocated = buffer->host.data != NULL;
    const thimble_gpu *gpu = bound->session->gpu;
    if (is_allocated && gpu) {
        buffer->is_page_locked =
            thimble_gpu_lock_pages(gpu, buffer->host.data, held_bytes(buffer), NULL) == THIMBLE_OK;
        thimble_gpu_allocate(gpu, buffer->bytes, &buffer->device, NULL);
        is_allocated = buffer->device != NULL;
    }
    if (!is_allocated) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "there is not enough memory for \"%s\" of %s",
                    port->name, written_shape(shape).text);
    }
    return THIMBLE_OK;
}

// The device's buffer goes first, since freeing it waits for the copies in flight.
static void release(const BoundContext *bound, PortBuffer *buffer) {
    thimble_gpu_free(bound->session->gpu, buffer->device);
    if (buffer->is_page_locked) {
        thimble_gpu_unlock_pages(bound->session->gpu, buffer->host.data);
    }
    if (buffer->host.data) {
        pages_release(buffer->host.data, held_bytes(buffer));
    }
    *buffer = (PortBuffer){0};
}

static thimble_status read_input(const char *path, const char *name, const PortBuffer *buffer,
                                 thimble_error *error) {
    Source source = {0};
    TRY(source_open(&source, path, error));
    thimble_status status = THIMBLE_OK;
    if (source.size == buffer->bytes) {
        status = source_read(&source, 0, buffer->host.data, buffer->bytes, error);
    } else {
        status = FAIL(error, THIMBLE_ERROR_FILE,
                      "%s has %" PRIu64 " bytes, but input \"%s\" is %s of %s and takes %zu", path,
                      source.size, name, written_shape(&buffer->host.shape).text,
                      thimble_type_name(buffer->host.type), buffer->bytes);
    }
    source_close(&source);
    return status;
}

static thimble_status bind_input(const BoundContext *bound, int index, thimble_error *error) {
    const Session *session = bound->session;
    const char *name = session->info->inputs[index].name;
    PortBuffer *buffer = &bound->ports[index];
    TRY(allocate(bound, index, &session->shapes[index], error));
    const Item *file = find_item(session->settings, ROLE_INPUT_FILE, 0, name);
    const thimble_shape *values = run_values(session->settings, session->info, index);
    if (file) {
        TRY(read_input(file->value, name, buffer, error));
        host_tensor_settle_booleans(&buffer->host);
    } else if (values) {
        host_tensor_fill_with(&buffer->host, values);
    } else {
        host_tensor_fill_randomly(&buffer->host);
    }
    thimble_tensor tensor = host_tensor_view(&buffer->host);
    if (buffer->device) {
        tensor.location = THIMBLE_DEVICE;
        tensor.data = buffer->device;
    }
    return thimble_context_set_input(bound->context, index, &tensor, error);
}

static void *allocate_late(const thimble_output_request *request) {
    const BoundContext *bound = request->user;
    int port = bound->session->info->input_count + request->output;
    PortBuffer *buffer = &bound->ports[port];
    if (!buffer->host.data || request->bytes > buffer->bytes) {
        release(bound, buffer);
        if (allocate(bound, port, &request->shape, NULL) != THIMBLE_OK) {
            release(bound, buffer);
        }
    }
    return buffer->device ? buffer->device : buffer->host.data;
}

static thimble_status bind_output(BoundContext *bound, int index, thimble_error *error) {
    int port = bound->session->info->input_count + index;
    const PortBuffer *buffer = &bound->ports[port];
    thimble_shape shape;
    TRY(thimble_context_output_shape(bound->context, index, &shape, error));
    if (!shape_is_known(&shape)) {
        const thimble_output_allocator allocator = {allocate_late, bound,
                                                    bound->session->usage.output_location};
        return thimble_context_set_output_allocator(bound->context, index, &allocator, error);
    }
    TRY(allocate(bound, port, &shape, error));
    return thimble_context_set_output(bound->context, index,
                                      buffer->device ? buffer->device : buffer->host.data,
                                      buffer->bytes, bound->session->usage.output_location, error);
}

static bool is_random(const Session *session, int input) {
    return !find_item(session->settings, ROLE_INPUT_FILE, 0, session->info->inputs[input].name) &&
           !run_values(session->settings, session->info, input);
}

bool zero_random_integers(const BoundContext *bound) {
    bool has_any = false;
    for (int i = 0; i < bound->session->info->input_count; i++) {
        const PortBuffer *buffer = &bound->ports[i];
        if (is_random(bound->session, i) && !type_is_float(buffer->host.type)) {
            memset(buffer->host.data, 0, buffer->bytes);
            has_any = true;
        }
    }
    return has_any;
}

thimble_status bound_context_open(BoundContext *bound, const Session *session,
                                  thimble_error *error) {
    *bound = (BoundContext){
        .session = session,
        .ports = calloc((size_t)session_port_count(session) + 1, sizeof(PortBuffer)),
    };
    if (!bound->ports) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_context_options options = {.has_profile = true, .profile = session->usage.profile};
    // That made-up inputs overflow FP16 says nothing about real ones.
    for (int i = 0; i < session->info->input_count; i++) {
        options.ignores_overflow |= is_random(session, i);
    }
    TRY(thimble_context_create(session->engine, &options, &bound->context, error));
    for (int i = 0; i < session->info->input_count; i++) {
        TRY(bind_input(bound, i, error));
    }
    for (int i = 0; i < session->info->output_count; i++) {
        TRY(bind_output(bound, i, error));
    }
    return THIMBLE_OK;
}

void bound_context_close(BoundContext *bound) {
    thimble_context_destroy(bound->context);
    for (int i = 0; bound->ports && i < session_port_count(bound->session); i++) {
        release(bound, &bound->ports[i]);
    }
    free(bound->ports);
}

thimble_status queue_input_copies(const BoundContext *bound, void *stream, thimble_error *error) {
    for (int i = 0; i < bound->session->info->input_count; i++) {
        const PortBuffer *buffer = &bound->ports[i];
        TRY(thimble_gpu_upload(bound->session->gpu, buffer->device, buffer->host.data,
                               buffer->bytes, stream, error));
    }
    return THIMBLE_OK;
}

thimble_status queue_output_copies(const BoundContext *bound, void *stream, thimble_error *error) {
    for (int i = bound->session->info->input_count; i < session_port_count(bound->session); i++) {
        const PortBuffer *buffer = &bound->ports[i];
        TRY(thimble_gpu_download(bound->session->gpu, buffer->host.data, buffer->device,
                                 buffer->bytes, stream, error));
    }
    return THIMBLE_OK;
}

thimble_status host_output(const BoundContext *bound, int index, thimble_tensor *output,
                           thimble_error *error) {
    TRY(thimble_context_get_output(bound->context, index, output, error));
    output->location = THIMBLE_HOST;
    output->data = bound->ports[bound->session->info->input_count + index].host.data;
    return THIMBLE_OK;
}
