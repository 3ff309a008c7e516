/* Our declarations of the driver against NVIDIA's. The entries are checked by compiling: with
 * -Wcast-function-type, GCC refuses a cast between functions whose parameters differ in number or
 * in width. */
#include <cuda.h>

#include "backend/cuda/abi.h"
#include "support/support.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): a type */
#define SAME_SHAPE(symbol, parameters)                                                             \
    _Static_assert(sizeof((tr_cu_result(*) parameters)symbol), #symbol);
/* NOLINTEND(bugprone-macro-parentheses) */
/* CUDA 13's header gives these two names to the newer entries. */
#if CUDA_VERSION >= 13000
#include <cudaTypedefs.h>
#undef cuMemAdvise
#undef cuMemPrefetchAsync
#define cuMemAdvise ((PFN_cuMemAdvise_v8000)0)
#define cuMemPrefetchAsync ((PFN_cuMemPrefetchAsync_v8000)0)
#endif

TR_CU_REQUIRED_ENTRIES(SAME_SHAPE)

#if CUDA_VERSION >= 13000
#define tr_cu_location CUmemLocation /* passed by value; its layout is checked below */
TR_CU_OPTIONAL_ENTRIES(SAME_SHAPE)
#undef tr_cu_location
#endif

#define assert_same_field(ours, our_field, theirs, their_field)                                    \
    assert_int_equal(offsetof(ours, our_field), offsetof(theirs, their_field))

TEST(constants_and_layouts_agree)
{
#if CUDA_VERSION >= 12080
#define SAME_VALUE(name, official, value) assert_int_equal(TR_CU_##name, official);
    TR_CU_CONSTANTS(SAME_VALUE)
    assert_ptr_equal(TR_CU_STREAM_LEGACY, CU_STREAM_LEGACY);
    assert_ptr_equal(TR_CU_STREAM_PER_THREAD, CU_STREAM_PER_THREAD);
    assert_ptr_equal(TR_CU_LAUNCH_BUFFER, CU_LAUNCH_PARAM_BUFFER_POINTER);
    assert_ptr_equal(TR_CU_LAUNCH_BUFFER_SIZE, CU_LAUNCH_PARAM_BUFFER_SIZE);
    assert_int_equal(TR_CU_HOST_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE);
    assert_int_equal(TR_CU_HOST_DEVICE_MAP, CU_MEMHOSTREGISTER_DEVICEMAP);

    assert_int_equal(sizeof(tr_cu_location), sizeof(CUmemLocation));
    assert_same_field(tr_cu_location, id, CUmemLocation, id);
    assert_int_equal(sizeof(tr_cu_copy_attributes), sizeof(CUmemcpyAttributes));
    assert_same_field(tr_cu_copy_attributes, flags, CUmemcpyAttributes, flags);
    assert_int_equal(sizeof(tr_cu_copy_2d), sizeof(CUDA_MEMCPY2D));
    assert_same_field(tr_cu_copy_2d, destination.device, CUDA_MEMCPY2D, dstDevice);
    assert_int_equal(sizeof(tr_cu_copy_3d), sizeof(CUDA_MEMCPY3D));
    assert_same_field(tr_cu_copy_3d, source.memory_type, CUDA_MEMCPY3D, srcMemoryType);
    assert_same_field(tr_cu_copy_3d, source.device, CUDA_MEMCPY3D, srcDevice);
    assert_same_field(tr_cu_copy_3d, source.pitch, CUDA_MEMCPY3D, srcPitch);
    assert_same_field(tr_cu_copy_3d, destination.height, CUDA_MEMCPY3D, dstHeight);
    assert_same_field(tr_cu_copy_3d, depth, CUDA_MEMCPY3D, Depth);

#else
    skip(); /* the header is older than some of our constants */
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_and_layouts_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
