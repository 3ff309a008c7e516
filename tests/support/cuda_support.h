/* For tests that call the driver themselves, real or simulated. */
#ifndef TR_TESTS_CUDA_SUPPORT_H
#define TR_TESTS_CUDA_SUPPORT_H

#include "sim/driver_api.h"
#include "sim/setups.h"
#include "sim/sim.h"
#include "support/support.h"

#define assert_cu(call) assert_int_equal(call, TR_CU_SUCCESS)

static inline tr_cu_address address_of(const void *pointer)
{
    return (uintptr_t)pointer;
}

/* Starts CUDA as a program would, without Tailrace, and makes the primary context current. */
void *start_cuda(void);

char *device_alloc(size_t bytes);
void device_free(char *device);

/* Starts CUDA, and returns memory of a second context, which is left alive but not current. */
char *alloc_in_another_context(size_t bytes);

/* Sends random bytes up and down on the stream, and checks them. */
void check_round_trip(char *device, size_t bytes, void *stream, uint64_t seed);

/* Reads the device with the driver alone. */
void check_device_holds(const char *device, const void *expected, size_t bytes);

#endif
