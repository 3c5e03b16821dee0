// A .pb file: one ONNX TensorProto, as the test data of ONNX models comes.
#include "files/conversion.h"

#include <thimble/graph.h>

typedef struct Receiver {
    const TensorRequest *request;
    HostTensor *tensor;
    HostTensor stored; // if it has to be converted
} Receiver;

static thimble_status receive(void *user, const char *name, const thimble_tensor *found,
                              void **data, thimble_error *error) {
    (void)name;
    Receiver *receiver = user;
    const TensorRequest *request = receiver->request;
    const thimble_port *port = request->port;
    if (thimble_type_size(found->type) == 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "%s holds values of ONNX's type %d, but input \"%s\" takes %s; save it in "
                    "that type",
                    request->path, (int)found->type, port->name, thimble_type_name(port->type));
    }
    TRY(conversion_check(request, found->type, error));
    TRY(host_tensor_allocate_in(receiver->tensor, request->home, port->type, &found->shape, error));
    *data = receiver->tensor->data;
    if (found->type != port->type) {
        conversion_notice(request, found->type);
        TRY(host_tensor_allocate(&receiver->stored, found->type, &found->shape, error));
        *data = receiver->stored.data;
    }
    return THIMBLE_OK;
}

thimble_status tensor_proto_read(const TensorRequest *request, HostTensor *tensor,
                                 thimble_error *error) {
    Receiver receiver = {request, tensor};
    const HostTensor *stored = &receiver.stored;
    thimble_status status = thimble_tensor_proto_read(request->path, receive, &receiver, error);
    for (size_t i = 0; status == THIMBLE_OK && i < stored->elements; i++) {
        const uint8_t *element = stored->data + i * thimble_type_size(stored->type);
        status = conversion_store(request, stored->type, element, tensor, i, error);
    }
    host_tensor_release(&receiver.stored);
    return status;
}
