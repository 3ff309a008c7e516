/* What the tests of the simulated driver share. */
#ifndef TR_SIM_FIXTURE_H
#define TR_SIM_FIXTURE_H

#include "driver_api.h"
#include "setups.h"
#include "sim.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    BYTES = 1 << 20
};

/* Made anew for each test, in the primary context of device 0, which is current. */
typedef struct fixture {
    void *context;
    void *streams[2]; /* non-blocking */
    void *blocking_stream;
    void *event;
    tr_cu_address device[2]; /* each of these buffers has BYTES, all zero */
    unsigned char *pinned[2];
    unsigned char *pageable[2];
} fixture;

int fixture_set_up(void **state);
/* Fails if the simulator counts anything as left over. */
int fixture_tear_down(void **state);
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

/* Starts the driver and keeps the primary context alive between tests. False if there is no GPU. */
bool driver_start(void);
const char *error_name(tr_cu_result code);
#define EXPECT(code, call) assert_string_equal(error_name(call), error_name(code))
#define OK(call) EXPECT(TR_CU_SUCCESS, call)
/* The return is for analysers, which cannot see that skip() does not come back. */
#define SKIP_UNLESS(condition)                                                                     \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            skip();                                                                                \
            return;                                                                                \
        }                                                                                          \
    } while (0)

bool device_has(int attribute);
/* Whether `*Async` copies are done with pageable memory when they return: on a discrete GPU. */
bool driver_finishes_with_pageable(void);
tr_cu_address address_of(const void *pointer);
void *pointer_to(tr_cu_address address);
/* Private pages that no driver has seen. */
unsigned char *map_pages(size_t bytes);

/* Seed 0 gives zeros, any other noise. */
void pattern_write(unsigned char *memory, size_t bytes, unsigned seed);
bool pattern_is(const unsigned char *memory, size_t bytes, unsigned seed);
/* These two wait for the whole context. */
void device_write(tr_cu_address address, size_t bytes, unsigned seed);
bool device_is(tr_cu_address address, size_t bytes, unsigned seed);

/* What cuPointerGetAttributes gives, in fields that were zero before. */
typedef struct pointer_facts {
    tr_cu_result result;
    void *context;
    unsigned memory_type;
    uint64_t buffer_id;
    unsigned is_managed;
    int device;
    tr_cu_address range_start;
    size_t range_size;
} pointer_facts;
pointer_facts pointer_query(tr_cu_address address);

/* Holds a stream shut with a host function, until gate_open or for five seconds. */
void gate_close(void *stream);
void gate_open(void);

/* Runs `function` to its end on a new thread, where it may not assert. */
void on_another_thread(void *(*function)(void *), void *argument);

/* Each runs a group of tests and returns the number that failed. */
int contract_test_copies(void);
int contract_test_streams(void);
int contract_test_memory(void);
int contract_test_capture(void);
int contract_test_green(void);
int bites_test_process(void);
int bites_test_order(void);
int bites_test_memory(void);

#endif
