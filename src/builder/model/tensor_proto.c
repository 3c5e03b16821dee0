// A file of one TensorProto.
#include "base/element.h"
#include "base/options.h"
#include "builder/onnx/model.h"

#include <thimble/graph.h>

typedef struct Reading {
    Work *work;
    const char *path;
    const OnnxTensor *tensor;
} Reading;

static void parse_file(void *argument) {
    Reading *reading = argument;
    OnnxModel *holder = onnx_open_file(reading->work, reading->path);
    holder->reader.evidence = EXPECTS_TENSOR;
    Message message = message_of_file(&holder->reader);
    begin_structure_ration(holder);
    reading->tensor = parse_tensor(holder, message);
    if (reading->tensor->type <= 0 || reading->tensor->type > UINT8_MAX ||
        reading->tensor->dims.count > MAX_RANK) {
        message_fail(&message, "there is no type, or there are too many axes");
    }
}

static thimble_status deliver(const Reading *reading, thimble_tensor_receiver receive, void *user,
                              thimble_error *error) {
    const OnnxTensor *stored = reading->tensor;
    thimble_tensor tensor = {(thimble_type)stored->type, {stored->dims.count}};
    for (int axis = 0; axis < stored->dims.count; axis++) {
        tensor.shape.dims[axis] = stored->dims.items[axis];
    }
    void *data = NULL;
    TRY(receive(user, stored->name, &tensor, &data, error));
    if (!stored->source) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "%s holds %s values, which are not supported",
                    reading->path, onnx_type_name(stored->type));
    }
    size_t bytes = (size_t)stored->element_count * type_size(tensor.type);
    if (bytes > 0 && !data) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "there is no memory for %s", reading->path);
    }
    return source_read(stored->source, stored->offset, data, bytes, error);
}

thimble_status thimble_tensor_proto_read(const char *path, thimble_tensor_receiver receive,
                                         void *user, thimble_error *error) {
    CHECK_NOT_NULL(path, error);
    CHECK_NOT_NULL(receive, error);
    thimble_error unwanted;
    error = error ? error : &unwanted; // for the receiver
    Reading reading = {work_create(NULL), path};
    if (!reading.work) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_status status = work_run(reading.work, parse_file, &reading, error);
    if (status == THIMBLE_OK) {
        status = deliver(&reading, receive, user, error);
    }
    work_destroy(reading.work);
    return status;
}
