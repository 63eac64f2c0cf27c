/* Tensors in files: NumPy's .npy format, versions 1 to 3, and raw row-major bytes. */
#ifndef TW_CASES_TENSOR_FILE_H
#define TW_CASES_TENSOR_FILE_H

#include <stdio.h>

#include "core/operator.h"

/* An open file, positioned at its first element. */
typedef struct {
    FILE *stream;
    bool swapped; /* the elements are big-endian */
} tw_tensor_file;

/* Reads a .npy header into a layout. `tensor->dtype` is the type that the user named, if any. */
tw_status tw_npy_read_header(tw_tensor_file *file, tw_tensor *tensor);

/* Writes the header for a row-major tensor. */
bool tw_npy_write_header(FILE *stream, const tw_tensor *tensor);

/* Opens a file and checks its size. A raw file's layout is given, and a .npy file's is read. The
 * caller closes file->stream unless it is null, after a failure too. */
tw_status tw_tensor_file_open(tw_tensor_file *file, const char *path, bool raw, tw_tensor *tensor);

/* Reads the elements into the tensor's memory. */
tw_status tw_tensor_file_read(const tw_tensor_file *file, const tw_tensor *tensor);

#endif
