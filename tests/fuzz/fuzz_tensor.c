// The readers of .npy and .pb files. The input's first byte is the type of the model's input, and
// the rest is the file.
#include "arguments/shapes.h"
#include "base/system.h"
#include "files/tensor_file.h"
#include "fuzz.h"
#include "output/log.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char NPY_SIGNATURE[] = "\x93NUMPY";
    if (size == 0 || thimble_type_size((thimble_type)data[0]) == 0) {
        return 0;
    }
    const Path path = path_format("x-%lld.pb", (long long)process_number());
    const thimble_port port = {"x", (thimble_type)data[0], {.rank = THIMBLE_UNKNOWN}};
    const TensorRequest request = {.path = path.text, .port = &port};
    const Source source = source_from_bytes(data + 1, size - 1);
    bool is_npy = source.size >= strlen(NPY_SIGNATURE) &&
                  memcmp(source.bytes, NPY_SIGNATURE, strlen(NPY_SIGNATURE)) == 0;

    require(is_npy || replace_file(path.text, source.bytes, size - 1, NULL) == THIMBLE_OK,
            "the file cannot be written");
    HostTensor tensor = {0};
    thimble_error error = {0};
    thimble_status status = is_npy ? npy_read(&source, &request, &tensor, &error)
                                   : tensor_proto_read(&request, &tensor, &error);
    if (is_accepted(status, &error)) {
        require(tensor.type == port.type, "the tensor is not of the input's type");
        require((int64_t)tensor.elements == shape_elements(&tensor.shape),
                "the tensor's size is not that of its shape");
        require(tensor.elements <= size, "the tensor has more values than the file");
    }
    host_tensor_release(&tensor);
    os_remove(path.text);
    log_notes()->text[0] = '\0'; // or the notices of conversions would overflow to the terminal
    return 0;
}
