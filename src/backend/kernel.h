/* What a tailrace_kernel holds. */
#ifndef TR_BACKEND_KERNEL_H
#define TR_BACKEND_KERNEL_H

#include <pthread.h>

#include <tailrace/kernel.h>

struct tailrace_kernel {
    tailrace_kernel_options code; /* its name points to `name` */
    /* Machine code to try before `code.image`, which serves the GPUs that this lacks. Or NULL. */
    const void *assembled;
    pthread_mutex_t lock; /* guards `loaded` */
    struct tr_loaded_image *loaded;
    char name[];
};

#endif
