// The files that make up an ONNX model.
#ifndef THIMBLE_CLI_FILES_MODEL_FILES_H
#define THIMBLE_CLI_FILES_MODEL_FILES_H

typedef void (*FileVisitor)(void *user, const char *path);

// Visits the model's own file, then the file of each tensor that has external data. What is wrong
// with a model is left for the builder to report.
void visit_model_files(const char *model_path, FileVisitor visit, void *user);

#endif
