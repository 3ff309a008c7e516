/* From one file into another, through host memory and without CUDA. */
#ifndef TR_FILE_FILE_COPY_H
#define TR_FILE_FILE_COPY_H

#include <tailrace/file.h>

typedef struct tr_file_copy_request {
    tailrace_file *dst;
    size_t dst_offset;
    tailrace_file *src;
    size_t src_offset;
    size_t bytes;                /* or fewer, if the source ends */
    size_t memory_bytes;         /* the most that it may use */
    tailrace_progress *progress; /* cannot end it; may be NULL */
    size_t earlier_bytes;        /* of the same work, which the progress counts as done */
} tr_file_copy_request;

tailrace_status tr_file_copy(const tr_file_copy_request *request, size_t *copied);

#endif
