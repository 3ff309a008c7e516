/* What the fragments of C and CUDA in the manual take as given. They are compiled, not linked. */
#include <stdint.h>
#include <stdio.h>

#include <tailrace/tailrace.h>

extern void *device, *host, *address, *corner;
extern size_t bytes, count;
extern tailrace_buffer *buffer, *volume;
extern tailrace_stream *stream;
extern tailrace_file *file, *source, *sink;
extern tailrace_pipeline *pipeline;

void prepare_next_batch(void);
void launch_kernel(void *data, tailrace_stream *on);

/* Frames */
extern tailrace_frames *ring;
extern tailrace_frame *input;
extern const tailrace_frame *output;
extern tailrace_buffer *registrations[];
extern char *buffers[];
extern size_t buffer_bytes, pitch, height, i;
extern int64_t pts;
#define index i /* the name is the C library's */

void decode_into(void *picture);
void encode(const void *picture, int64_t timestamp);
void camera_queue(void *camera, uint64_t tag);

#ifdef __CUDACC__
extern float *in, *out;
extern dim3 grid, block;

__global__ void scale(float *to, const float *from, size_t length);
__global__ void denoise(tailrace_plane to, tailrace_plane from);
#endif
