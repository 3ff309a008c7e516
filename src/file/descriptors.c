#include "file/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

#include "file/handle.h"

static void close_if_open(const tr_descriptor *descriptor)
{
    if (descriptor->file && descriptor->fd >= 0)
        close(descriptor->fd);
}

/* Checking the time of access is a tenth of a small read. Only the file's owner may skip that. */
static int open_again(const tailrace_file *file)
{
    const int fd = open(tr_file_path_of(file->fd).text, O_RDONLY | O_CLOEXEC | O_NOATIME);
    return fd >= 0 ? fd : open(tr_file_path_of(file->fd).text, O_RDONLY | O_CLOEXEC);
}

tr_descriptor *tr_descriptor_take(tr_descriptors *all, const tailrace_file *file)
{
    for (tr_descriptor *each = all->each; each < all->each + TR_DESCRIPTORS; each++) {
        if (atomic_load(&each->taken) || atomic_exchange(&each->taken, true))
            continue;
        if (each->file != file) {
            close_if_open(each);
            each->file = file;
            each->fd = open_again(file);
        }
        if (each->fd >= 0)
            return each;
        tr_descriptor_release(each);
        break;
    }
    return NULL;
}

void tr_descriptor_release(tr_descriptor *descriptor)
{
    if (descriptor)
        atomic_store(&descriptor->taken, false);
}

void tr_descriptors_close(tr_descriptors *all)
{
    for (size_t i = 0; i < TR_DESCRIPTORS; i++)
        close_if_open(&all->each[i]);
}
