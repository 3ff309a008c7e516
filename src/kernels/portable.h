/* What a kernel's source may use, in place of CUDA's headers.
 *
 * scripts/ptx.sh compiles kernels with clang and no toolkit, so the few names of CUDA that they
 * need are defined here. nvcc has its own. C gets only what a twin shares with its kernel.
 *
 * Unlike nvcc, clang unrolls a loop of unknown length only where `#pragma unroll N` asks for it. */
#ifndef TR_KERNELS_PORTABLE_H
#define TR_KERNELS_PORTABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TR_WARP 32
#define TR_ALL_LANES 0xffffffffU

#if defined(__CUDA__) && !defined(__CUDACC__)

#include <__clang_cuda_builtin_vars.h> /* threadIdx, blockIdx, blockDim and gridDim */

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

#define TR_INTRINSIC static __device__ __forceinline__

/* __syncthreads is built in. */

TR_INTRINSIC void __syncwarp(unsigned lanes = TR_ALL_LANES)
{
    __nvvm_bar_warp_sync(lanes);
}

TR_INTRINSIC unsigned __shfl_up_sync(unsigned lanes, unsigned value, unsigned distance)
{
    return __nvvm_shfl_sync_up_i32(lanes, value, distance, 0);
}

TR_INTRINSIC unsigned __shfl_down_sync(unsigned lanes, unsigned value, unsigned distance)
{
    return __nvvm_shfl_sync_down_i32(lanes, value, distance, TR_WARP - 1);
}

TR_INTRINSIC int __popc(unsigned bits)
{
    return __builtin_popcount(bits);
}

TR_INTRINSIC unsigned __byte_perm(unsigned low, unsigned high, unsigned selector)
{
    return __nvvm_prmt(low, high, selector & 0x7777);
}

TR_INTRINSIC unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift)
{
    return unsigned((uint64_t{high} << 32 | low) >> shift % 32);
}

template <typename Integer> TR_INTRINSIC Integer atomicAdd(Integer *sum, Integer term)
{
    return __atomic_fetch_add(sum, term, __ATOMIC_RELAXED);
}

template <typename Number> TR_INTRINSIC Number min(Number a, Number b)
{
    return a < b ? a : b;
}

template <typename Number> TR_INTRINSIC Number max(Number a, Number b)
{
    return a > b ? a : b;
}

/* As vectors, they move in one access. Clang may split a struct into its members. */
typedef unsigned uint2 __attribute__((ext_vector_type(2)));
typedef unsigned uint4 __attribute__((ext_vector_type(4)));
typedef unsigned long long ulonglong2 __attribute__((ext_vector_type(2)));

/* Loads through the read-only cache, from global memory that the kernel does not write. */
#define TR_DEFINE_LDG(type, suffix)                                                                \
    TR_INTRINSIC type __ldg(const type *from)                                                      \
    {                                                                                              \
        return __nvvm_ldg_##suffix(from);                                                          \
    }
TR_DEFINE_LDG(uint8_t, uc)
TR_DEFINE_LDG(uint16_t, us)
TR_DEFINE_LDG(uint32_t, ui)
TR_DEFINE_LDG(uint64_t, ul)
TR_DEFINE_LDG(uint2, ui2)
TR_DEFINE_LDG(uint4, ui4)

#endif

/* For a function that both a kernel and its twin call. It is always inlined, so that constant
 * arguments choose its code. */
#if defined(__CUDA__) || defined(__CUDACC__)
#define TR_ON_EITHER_SIDE __device__ __forceinline__
#else
#define TR_ON_EITHER_SIDE static inline __attribute__((always_inline))
#endif

#endif
