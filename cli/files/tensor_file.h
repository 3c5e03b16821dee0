// Reads an input from a file of any kind, straight into the buffer that the engine will use.
#ifndef THIMBLE_CLI_FILES_TENSOR_FILE_H
#define THIMBLE_CLI_FILES_TENSOR_FILE_H

#include "base/file.h"
#include "files/host_tensor.h"

typedef struct PictureOptions PictureOptions;

typedef struct TensorRequest {
    const char *path;
    const thimble_port *port;   // the input that the file is for
    const thimble_shape *shape; // from --shape, or NULL
    const thimble_shape *pitch; // from --pitch, or NULL: a row's bytes, and perhaps a plane's rows
    const PictureOptions *picture;
    InputHome home;
    bool engine_normalises; // so a picture is only resized
    bool is_shared;         // the file is an archive for other inputs too
} TensorRequest;

// The result has the port's type. Whether its shape will do is for the engine to say.
thimble_status tensor_file_read(const TensorRequest *request, HostTensor *tensor,
                                thimble_error *error);

// A file's first bytes, and then zeros.
typedef struct FileHead {
    char text[32];
} FileHead;

// Of all the formats, up to a NULL.
extern const char *const TENSOR_EXTENSIONS[];

// Whether tensor_file_read would take it for a picture.
bool is_picture_file(const char *path);
// Whether its name or its content says that it holds a tensor or a picture. It may be damaged.
bool is_tensor_file(const char *path);

// Bytes that are read in order, as they must be from a compressed archive.
typedef struct ByteStream {
    const char *name;
    uint64_t size;
    uint64_t position;
    thimble_status (*read)(const struct ByteStream *stream, void *buffer, size_t size,
                           thimble_error *error);
    const void *user;
} ByteStream;

// The readers of each format. They may leave `tensor` allocated when they fail.
thimble_status npy_read(const Source *source, const TensorRequest *request, HostTensor *tensor,
                        thimble_error *error);
thimble_status npy_read_stream(ByteStream *stream, const TensorRequest *request, HostTensor *tensor,
                               thimble_error *error);
thimble_status npz_read(const TensorRequest *request, HostTensor *tensor, thimble_error *error);
bool npz_has_array(const char *path, const char *name);
thimble_status tensor_proto_read(const TensorRequest *request, HostTensor *tensor,
                                 thimble_error *error);

// Creates `file` as a .npy, for the caller to commit or discard. bfloat16 becomes float32.
thimble_status npy_write(OutputFile *file, const char *path, const thimble_tensor *tensor,
                         thimble_error *error);

#endif
