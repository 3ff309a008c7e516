/* Opening a file of tensors, which starts nothing. */
#include "support/files.h"

#define SAFETENSORS "\2\0\0\0\0\0\0\0{}"

PROCESS_TEST(options_can_still_be_set_afterwards)
{
    write_file("model.safetensors", SAFETENSORS, sizeof SAFETENSORS - 1);
    tailrace_tensors *tensors;
    assert_ok(tailrace_tensors_open(".", &tensors));
    assert_ok(tailrace_option_set("threads", "1"));
    tailrace_tensors_close(tensors);
}

PROCESS_TEST(another_format_is_unsupported_and_a_failed_download_is_bad)
{
    static const struct {
        char start[16];
        tailrace_status status;
        const char *advice;
    } files[] = {
        {"GGUF\3", TAILRACE_ERROR_UNSUPPORTED, "the gguf package"},
        {"\x89HDF\r\n\x1a\n", TAILRACE_ERROR_UNSUPPORTED, "h5py"},
        {"PK\3\4", TAILRACE_ERROR_UNSUPPORTED, "NumPy or PyTorch"},
        {"\x1f\x8b\x08", TAILRACE_ERROR_UNSUPPORTED, "gunzip"},
        {"PAR1", TAILRACE_ERROR_UNSUPPORTED, "PyArrow"},
        {"version https:/", TAILRACE_ERROR_BAD_FILE, "git lfs pull"},
        {"<!DOCTYPE html>", TAILRACE_ERROR_BAD_FILE, "download"},
    };
    for (size_t i = 0; i < TR_COUNT_OF(files); i++) {
        write_file("other", files[i].start, sizeof files[i].start);
        tailrace_tensors *tensors;
        assert_fails(tailrace_tensors_open("other", &tensors), files[i].status, files[i].advice);
    }
}

int main(void)
{
    enter_scratch_folder();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_can_still_be_set_afterwards),
        cmocka_unit_test(another_format_is_unsupported_and_a_failed_download_is_bad),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
