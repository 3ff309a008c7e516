/* For functions that both a GPU kernel and its CPU twin call. They are always inlined, so that
 * constant arguments choose their code. */
#ifndef TR_TOOL_OPS_EITHER_SIDE_H
#define TR_TOOL_OPS_EITHER_SIDE_H

#ifdef __CUDACC__
#define TR_ON_EITHER_SIDE __device__ __forceinline__
#else
#define TR_ON_EITHER_SIDE static inline __attribute__((always_inline))
#endif

#define TR_WARP 32

#endif
