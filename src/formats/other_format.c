#include "formats/other_format.h"

#include <string.h>

#include "base/util.h"

static const struct {
    const char *start;
    const char *name;
} strangers[] = {
    {"PK\x03\x04", "a zip archive, such as a .npz or a pickled PyTorch checkpoint"},
    {"\x1f\x8b", "compressed with gzip"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd"},
    {"version http", "a Git LFS pointer (`git lfs pull` fetches the file itself)"},
    {"\x80\x02", "pickled"},
    {"\x80\x03", "pickled"},
    {"\x80\x04", "pickled"},
    {"\x80\x05", "pickled"},
    {"GGUF", "in the GGUF format"},
    {"\x89HDF", "in the HDF5 format"},
    {"<!DOCTYPE", "a web page"},
    {"<!doctype", "a web page"},
    {"<html", "a web page"},
    {"\xff\xfe", "text in UTF-16"},
    {"\xfe\xff", "text in UTF-16"},
};

const char *tr_other_format_name(const void *file, size_t bytes)
{
    for (size_t i = 0; i < TR_COUNT_OF(strangers); i++) {
        const size_t length = strlen(strangers[i].start);
        if (bytes >= length && memcmp(file, strangers[i].start, length) == 0)
            return strangers[i].name;
    }
    return NULL;
}
