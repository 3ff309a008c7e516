#include "fixture.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

static sem_t gate;

bool driver_start(void)
{
    int devices = 0;
    void *context;
    tr_cu_result result = cuInit(0);
    if (result == TR_CU_SUCCESS)
        result = cuDeviceGetCount(&devices);
    if (result == TR_CU_NO_DEVICE || (result == TR_CU_SUCCESS && devices == 0))
        return false;
    if (result == TR_CU_SUCCESS)
        result = cuDevicePrimaryCtxRetain(&context, 0);
    if (result != TR_CU_SUCCESS) {
        print_error("the driver does not start: %s\n", error_name(result));
        exit(1);
    }
    return true;
}

const char *error_name(tr_cu_result code)
{
    const char *name = NULL;
    return cuGetErrorName(code, &name) == TR_CU_SUCCESS ? name : "an unknown code";
}

int fixture_set_up(void **state)
{
    static fixture one;
    fixture *f = &one;
    *state = f;
    assert_int_equal(sem_init(&gate, 0, 0), 0);
    OK(cuDevicePrimaryCtxRetain(&f->context, 0));
    OK(cuCtxSetCurrent(f->context));
    OK(cuStreamCreate(&f->blocking_stream, 0));
    OK(cuEventCreate(&f->event, TR_CU_EVENT_DISABLE_TIMING));
    for (int i = 0; i < 2; i++) {
        OK(cuStreamCreate(&f->streams[i], TR_CU_STREAM_NON_BLOCKING));
        OK(cuMemAlloc_v2(&f->device[i], BYTES));
        OK(cuMemsetD8_v2(f->device[i], 0, BYTES));
        OK(cuMemHostAlloc((void **)&f->pinned[i], BYTES, 0));
        memset(f->pinned[i], 0, BYTES);
        f->pageable[i] = map_pages(BYTES);
    }
    OK(cuCtxSynchronize());
    return 0;
}

int fixture_tear_down(void **state)
{
    const fixture *f = *state;
    const sim_control *sim = sim_find();
    if (sim)
        sim->clear_failures();
    gate_open();
    OK(cuCtxSynchronize());
    for (int i = 0; i < 2; i++) {
        OK(cuStreamDestroy_v2(f->streams[i]));
        OK(cuMemFree_v2(f->device[i]));
        OK(cuMemFreeHost(f->pinned[i]));
        munmap(f->pageable[i], BYTES);
    }
    OK(cuStreamDestroy_v2(f->blocking_stream));
    OK(cuEventDestroy_v2(f->event));
    OK(cuDevicePrimaryCtxRelease(0));
    sem_destroy(&gate);
    if (sim) {
#define ASSERT_NONE(name) assert_int_equal(sim->counters().name, 0);
        SIM_LEVELS(ASSERT_NONE)
#undef ASSERT_NONE
    }
    return 0;
}

bool device_has(int attribute)
{
    int value = 0;
    return cuDeviceGetAttribute(&value, attribute, 0) == TR_CU_SUCCESS && value != 0;
}

bool driver_finishes_with_pageable(void)
{
    return !device_has(TR_CU_DEVICE_INTEGRATED) && !device_has(TR_CU_DEVICE_HOST_PAGE_TABLES);
}

tr_cu_address address_of(const void *pointer)
{
    return (uintptr_t)pointer;
}

void *pointer_to(tr_cu_address address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

unsigned char *map_pages(size_t bytes)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(pages, MAP_FAILED);
    return pages;
}

void pattern_write(unsigned char *memory, size_t bytes, unsigned seed)
{
    uint64_t bits = seed * UINT64_C(0x9E3779B97F4A7C15);
    size_t done = 0;
    for (; done + sizeof bits <= bytes; done += sizeof bits) {
        bits ^= bits << 13;
        bits ^= bits >> 7;
        bits ^= bits << 17;
        memcpy(memory + done, &bits, sizeof bits);
    }
    memcpy(memory + done, &bits, bytes - done);
}

bool pattern_is(const unsigned char *memory, size_t bytes, unsigned seed)
{
    unsigned char *expected = map_pages(bytes);
    pattern_write(expected, bytes, seed);
    bool same = memcmp(memory, expected, bytes) == 0;
    munmap(expected, bytes);
    return same;
}

void device_write(tr_cu_address address, size_t bytes, unsigned seed)
{
    unsigned char *source = map_pages(bytes);
    pattern_write(source, bytes, seed);
    OK(cuMemcpyHtoD_v2(address, source, bytes));
    OK(cuCtxSynchronize());
    munmap(source, bytes);
}

bool device_is(tr_cu_address address, size_t bytes, unsigned seed)
{
    unsigned char *copy = map_pages(bytes);
    OK(cuCtxSynchronize());
    OK(cuMemcpyDtoH_v2(copy, address, bytes));
    bool same = pattern_is(copy, bytes, seed);
    munmap(copy, bytes);
    return same;
}

pointer_facts pointer_query(tr_cu_address address)
{
    pointer_facts facts = {0};
    int attributes[] = {TR_CU_POINTER_CONTEXT,   TR_CU_POINTER_MEMORY_TYPE,
                        TR_CU_POINTER_BUFFER_ID, TR_CU_POINTER_IS_MANAGED,
                        TR_CU_POINTER_DEVICE,    TR_CU_POINTER_RANGE_START,
                        TR_CU_POINTER_RANGE_SIZE};
    void *values[] = {&facts.context, &facts.memory_type, &facts.buffer_id, &facts.is_managed,
                      &facts.device,  &facts.range_start, &facts.range_size};
    facts.result =
        cuPointerGetAttributes(sizeof attributes / sizeof *attributes, attributes, values, address);
    return facts;
}

static void wait_at_gate(void *unused)
{
    (void)unused;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 5;
    while (sem_timedwait(&gate, &deadline) != 0 && errno == EINTR)
        continue;
}

void gate_close(void *stream)
{
    OK(cuLaunchHostFunc(stream, wait_at_gate, NULL));
}

void gate_open(void)
{
    sem_post(&gate);
}

void on_another_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, function, argument), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
}
