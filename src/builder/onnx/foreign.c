// Files that people mistake for ONNX models.
#include "builder/onnx/model.h"

#include <string.h>

typedef struct ForeignFormat {
    size_t offset;
    const char *bytes;
    const char *diagnosis;
} ForeignFormat;

#define TENSORRT                                                                                   \
    "is a TensorRT engine, which only TensorRT can read; use the ONNX model it came from"
#define WEB_PAGE "is a web page, not a model; download the raw file that the page links to"

static const ForeignFormat SIGNATURES[] = {
    {0, "version https://git-lfs", "is a Git LFS pointer, not the model; run `git lfs pull`"},
    {0, "ptrt", TENSORRT},
    {0, "ftrt", TENSORRT},
    {0, "THIMBLE", "is a Thimble engine, not an ONNX model; run it, or build from its model"},
    {0, "PK\x03\x04",
     "is a zip archive or a PyTorch checkpoint, not an ONNX model; unpack the archive, or export "
     "the checkpoint with torch.onnx.export"},
    {0, "\x80\x02",
     "is a Python pickle, such as a PyTorch checkpoint, not an ONNX model; export it with "
     "torch.onnx.export"},
    {0, "\x1f\x8b", "is compressed with gzip; unpack it first"},
    {0, "\x89HDF", "is an HDF5 file, such as a Keras model; convert it to ONNX with tf2onnx"},
    {0, "GGUF", "is a GGUF file, which has weights but no graph; export the model to ONNX"},
    {4, "TFL3", "is a TensorFlow Lite model; convert it to ONNX with tf2onnx"},
    {4, "ORTM", "is in ONNX Runtime's own format; use the ONNX model it came from"},
    {0, "<!DOCTYPE", WEB_PAGE},
    {0, "<!doctype", WEB_PAGE},
    {0, "<html", WEB_PAGE},
};

void refuse_foreign_file(Work *work, const Source *source) {
    if (source->size == 0) {
        work_fail(work, THIMBLE_ERROR_MODEL, "%s is empty; download or export the model again",
                  source->name);
    }
    char start[32] = {0};
    size_t size = source->size < sizeof start ? (size_t)source->size : sizeof start;
    work_check(work, source_read(source, 0, start, size, work_error(work)));

    // An ONNX file opens with this tag, and may have any producer's name right after it.
    const char ir_version_tag = 0x08;
    if (start[0] == ir_version_tag) {
        return;
    }
    for (size_t i = 0; i < COUNT_OF(SIGNATURES); i++) {
        const ForeignFormat *signature = &SIGNATURES[i];
        if (memcmp(start + signature->offset, signature->bytes, strlen(signature->bytes)) == 0) {
            work_fail(work, THIMBLE_ERROR_MODEL, "%s %s", source->name, signature->diagnosis);
        }
    }
}
