/* What `tailrace load` says only when something is wrong, or on a machine that CI lacks. */
#include <stdlib.h>
#include <unistd.h>

#include "support/support.h"
#include "tensors/tensors.h"
#include "tool/commands/load.h"

TEST(verifying_finds_one_wrong_byte)
{
    char path[] = "verify-XXXXXX";
    close(mkstemp(path));
    const size_t bytes = TR_TENSORS_PART_BYTES + 1;
    char *data = random_bytes(bytes, 1);
    const tailrace_tensor tensor = {sizeof tensor, .dtype = TAILRACE_DTYPE_UINT8, .dimensions = 1,
                                    .shape = &bytes, .bytes = bytes};
    char *address;
    tr_load_input input = {path, .chosen = &(size_t){0}, .count = 1, .bytes = bytes,
                           .addresses = (void **)&address};
    assert_ok(tailrace_npy_save(path, &tensor, data, NULL));
    assert_ok(tailrace_tensors_open(path, &input.tensors));
    unlink(path);
    assert_ok(tailrace_tensors_load(input.tensors, NULL, 1, NULL, input.addresses, &input.buffer));

    assert_true(tr_load_verify(&input));
    data[bytes - 1] ^= 1;
    assert_ok(tailrace_memcpy(address + bytes - 1, data + bytes - 1, 1));
    assert_false(tr_load_verify(&input));

    tailrace_buffer_destroy(input.buffer);
    tailrace_tensors_close(input.tensors);
    free(data);
}

TEST(the_limit_is_the_slowest_part)
{
    tr_load_facts facts = {.bytes = 4000000000, .seconds = 0.1, .steady_rate = 48e9};
    assert_int_equal(tr_load_judge(&facts), TR_LOAD_LIMIT_CPU);
    facts.link_rate = 52e9;
    assert_int_equal(tr_load_judge(&facts), TR_LOAD_LIMIT_LINK);
    facts.link_rate = 90e9;
    assert_int_equal(tr_load_judge(&facts), TR_LOAD_LIMIT_CPU);
    facts.seconds = 0.2;
    assert_int_equal(tr_load_judge(&facts), TR_LOAD_LIMIT_SET_UP);
    facts.cold_bytes = facts.bytes / 10;
    assert_int_equal(tr_load_judge(&facts), TR_LOAD_LIMIT_STORAGE);
    assert_int_equal(tr_load_judge(&(tr_load_facts){0}), TR_LOAD_LIMIT_SET_UP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(verifying_finds_one_wrong_byte),
        cmocka_unit_test(the_limit_is_the_slowest_part),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
