#include "files/tensor_file.h"

#include "arguments/shapes.h"
#include "base/text.h"
#include "files/frames.h"
#include "files/picture.h"

#include <inttypes.h>

static const char NPY_SIGNATURE[] = "\x93NUMPY";

// The file's size settles one dynamic axis.
static thimble_status raw_shape(const Source *source, const thimble_port *port,
                                thimble_shape *shape, thimble_error *error) {
    *shape = port->shape;
    int open_axis = 0;
    int open_count = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == THIMBLE_UNKNOWN) {
            shape->dims[axis] = 1;
            open_axis = axis;
            open_count++;
        }
    }
    if (open_count > 1 || shape->rank == THIMBLE_UNKNOWN) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "%s holds no shape, and input \"%s\" takes %s; add --shape %s=DIMS",
                    source->name, port->name, port_shape_text(port).text, port->name);
    }
    int64_t slice_bytes = tensor_bytes(port->type, shape);
    if (open_count == 1 && slice_bytes > 0) {
        shape->dims[open_axis] = ((int64_t)source->size + slice_bytes - 1) / slice_bytes;
    }
    return THIMBLE_OK;
}

static thimble_status raw_read(const Source *source, const TensorRequest *request,
                               HostTensor *tensor, thimble_error *error) {
    const thimble_port *port = request->port;
    thimble_shape shape;
    if (request->shape) {
        shape = *request->shape;
    } else {
        TRY(raw_shape(source, port, &shape, error));
    }
    int64_t bytes = tensor_bytes(port->type, &shape);
    if (bytes >= 0 && (uint64_t)bytes != source->size) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "%s has %" PRIu64 " bytes, but input \"%s\" as %s %s takes %" PRId64
                    "; write the values in that type, with no header",
                    source->name, source->size, port->name, thimble_type_name(port->type),
                    written_shape(&shape).text, bytes);
    }
    TRY(host_tensor_allocate_in(tensor, request->home, port->type, &shape, error));
    return source_read(source, 0, tensor->data, (size_t)bytes, error);
}

static thimble_status read_signature(const Source *source, FileHead *signature,
                                     thimble_error *error) {
    *signature = (FileHead){""};
    size_t most = sizeof signature->text - 1;
    return source_read(source, 0, signature->text,
                       source->size < most ? (size_t)source->size : most, error);
}

static bool is_named_raw(const char *path) {
    return has_extension(path, ".bin") || has_extension(path, ".raw");
}

static bool has_any_extension(const char *path, const char *const *extensions) {
    while (*extensions && !has_extension(path, *extensions)) {
        extensions++;
    }
    return *extensions != NULL;
}

const char *const TENSOR_EXTENSIONS[] = {".npy", ".npz",  ".pb",  ".bin", ".raw",  ".png",
                                         ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp",
                                         ".ppm", ".pgm",  ".pbm", ".pnm", NULL};

// Raw data and text may begin with any short signature.
static const PictureFormat *picture_format_of(const char *path, const FileHead *signature) {
    static const char *const NOT_PICTURES[] = {".bin", ".raw", ".pb", ".txt", ".csv", ".md", NULL};
    const PictureFormat *format = find_picture_format(signature);
    return format && (format->is_certain || !has_any_extension(path, NOT_PICTURES)) ? format : NULL;
}

// Empty if the file cannot be read.
static FileHead signature_of(const char *path) {
    FileHead signature = {""};
    Source source = {0};
    if (source_open(&source, path, NULL) == THIMBLE_OK) {
        read_signature(&source, &signature, NULL);
        source_close(&source);
    }
    return signature;
}

bool is_picture_file(const char *path) {
    const FileHead signature = signature_of(path);
    return picture_format_of(path, &signature) != NULL;
}

bool is_tensor_file(const char *path) {
    return has_any_extension(path, TENSOR_EXTENSIONS) || is_picture_file(path) ||
           starts_with(signature_of(path).text, NPY_SIGNATURE);
}

// Formats with a signature go by it, whatever the file is called.
static thimble_status read_any_format(const Source *source, const TensorRequest *request,
                                      HostTensor *tensor, thimble_error *error) {
    const char *path = source->name;
    FileHead signature;
    TRY(read_signature(source, &signature, error));
    const char *start = signature.text;

    if (starts_with(start, "version https://git-lfs")) {
        return FAIL(error, THIMBLE_ERROR_FILE,
                    "%s is a Git LFS pointer, not the data; fetch it with `git lfs pull`", path);
    }
    if (request->pitch) {
        return padded_frames_read(source, request, tensor, error);
    }
    if (starts_with(start, "PK") && !is_named_raw(path) && !has_extension(path, ".pb")) {
        return npz_read(request, tensor, error);
    }
    if (request->is_shared) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "%s is one file, but the model has several inputs; save them together with "
                    "numpy.savez, under their names, or give each a file of its own",
                    path);
    }
    if (starts_with(start, NPY_SIGNATURE)) {
        return npy_read(source, request, tensor, error);
    }
    const PictureFormat *format = picture_format_of(path, &signature);
    if (format) {
        return picture_read(source, format, request, tensor, error);
    }
    if (is_named_raw(path)) {
        return raw_read(source, request, tensor, error);
    }
    if (source->size == 0) {
        return FAIL(error, THIMBLE_ERROR_FILE, "%s is empty; write or copy it again", path);
    }
    if (has_extension(path, ".pb")) {
        return tensor_proto_read(request, tensor, error);
    }
    return FAIL(error, THIMBLE_ERROR_FILE,
                "%s is not a NumPy array, or a picture in PNG, JPEG, BMP, PPM, TIFF or WebP; "
                "convert it to one of those, or name it .pb if it is an ONNX tensor, or .bin if "
                "it is raw data",
                path);
}

static thimble_status finish_tensor(const TensorRequest *request, HostTensor *tensor,
                                    thimble_error *error) {
    if (request->shape && !shapes_equal(request->shape, &tensor->shape)) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "%s has shape %s, but --shape says %s=%s; change one of them", request->path,
                    written_shape(&tensor->shape).text, request->port->name,
                    written_shape(request->shape).text);
    }
    host_tensor_settle_booleans(tensor);
    return THIMBLE_OK;
}

thimble_status tensor_file_read(const TensorRequest *request, HostTensor *tensor,
                                thimble_error *error) {
    *tensor = (HostTensor){0};
    Source source = {0};
    TRY(source_open(&source, request->path, error));
    thimble_status status = read_any_format(&source, request, tensor, error);
    source_close(&source);
    if (status == THIMBLE_OK) {
        status = finish_tensor(request, tensor, error);
    }
    if (status != THIMBLE_OK) {
        host_tensor_release(tensor);
    }
    return status;
}
