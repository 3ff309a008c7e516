/* What the fragments of C and CUDA in the manual take as given. They are compiled, not linked. */
#include <tailrace/tailrace.h>

extern void *device, *host;
extern size_t bytes, count;

/* Frames */
extern tailrace_frames *ring;
extern tailrace_frame *input;
extern const tailrace_frame *output;

void decode_into(void *picture);
void encode(const void *picture);

#ifdef __CUDACC__
extern float *in, *out;
extern dim3 grid, block;

__global__ void scale(float *to, const float *from, size_t length);
__global__ void denoise(tailrace_plane to, tailrace_plane from);
#endif
