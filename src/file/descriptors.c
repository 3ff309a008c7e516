#include "file/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

#include "file/handle.h"

static void close_if_open(const tr_descriptor *descriptor)
{
    if (descriptor->file && descriptor->fd >= 0)
        close(descriptor->fd);
}

tr_descriptor *tr_descriptor_take(tr_descriptors *all, const tailrace_file *file)
{
    for (tr_descriptor *each = all->each; each < all->each + TR_DESCRIPTORS; each++) {
        if (atomic_load(&each->taken) || atomic_exchange(&each->taken, true))
            continue;
        if (each->file != file) {
            close_if_open(each);
            each->file = file;
            each->fd = open(tr_file_path_of(file->fd).text, O_RDONLY | O_CLOEXEC);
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
