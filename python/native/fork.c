/* Arrays that the CPU reaches, in a forked child such as a DataLoader's worker.
 *
 * Pinned pages are left out of a child, as copy-on-write would take them from under the device. So
 * the child gets a copy at the same address, for up to MAX_COPIED_BYTES of them. The addresses of
 * the others are kept empty, or the child would put something else there and read that. */
#include "native.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "memory/pages.h"

#ifndef MAP_FIXED_NOREPLACE
#define MAP_FIXED_NOREPLACE 0 /* the address is then a hint */
#endif

#define MAX_COPIED_BYTES (256 * TR_MIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tr_py_pages watched = {.previous = &watched, .next = &watched};
static size_t copied_bytes;
static size_t absent_bytes;

static void copy_before_fork(void)
{
    pthread_mutex_lock(&lock);
    for (tr_py_pages *p = watched.next; p != &watched; p = p->next) {
        void *copy = NULL;
        if (p->inherited && tr_pages_map(p->bytes, &copy) == TAILRACE_OK)
            memcpy(copy, p->start, p->bytes);
        p->copy = copy;
    }
}

static void drop_copies_in_parent(void)
{
    for (const tr_py_pages *p = watched.next; p != &watched; p = p->next) {
        if (p->copy)
            tr_pages_unmap(p->copy, p->bytes);
    }
    pthread_mutex_unlock(&lock);
}

static void place(const tr_py_pages *p)
{
    if (p->copy &&
        mremap(p->copy, p->bytes, p->bytes, MREMAP_MAYMOVE | MREMAP_FIXED, p->start) != MAP_FAILED)
        return;
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    void *empty = mmap(p->start, p->bytes, PROT_NONE, flags, -1, 0);
    if (empty != MAP_FAILED && empty != p->start)
        munmap(empty, p->bytes);
}

static void unlist(tr_py_pages *p)
{
    p->previous->next = p->next;
    p->next->previous = p->previous;
    p->next = NULL;
    *(p->inherited ? &copied_bytes : &absent_bytes) -= p->bytes;
}

/* In the child the copies are ordinary pages, so a later fork inherits them without help. */
static void place_in_child(void)
{
    for (tr_py_pages *p = watched.next, *next; p != &watched; p = next) {
        next = p->next;
        place(p);
        unlist(p);
    }
    pthread_mutex_unlock(&lock);
}

static void watch_for_fork(void)
{
    pthread_atfork(copy_before_fork, drop_copies_in_parent, place_in_child);
}

bool tr_py_child_has_room(size_t bytes)
{
    pthread_mutex_lock(&lock);
    const bool fits = bytes <= MAX_COPIED_BYTES && copied_bytes + bytes <= MAX_COPIED_BYTES;
    pthread_mutex_unlock(&lock);
    return fits;
}

void tr_py_pages_watch(tr_py_pages *pages, void *address, size_t bytes, bool inherited)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_fork);
    const size_t page = tr_page_bytes();
    const size_t lead_in = (uintptr_t)address % page;
    pthread_mutex_lock(&lock);
    *pages = (tr_py_pages){.previous = &watched,
                           .next = watched.next,
                           .start = (char *)address - lead_in,
                           .bytes = tr_round_up(lead_in + bytes, page),
                           .inherited = inherited};
    watched.next->previous = pages;
    watched.next = pages;
    *(inherited ? &copied_bytes : &absent_bytes) += pages->bytes;
    pthread_mutex_unlock(&lock);
}

void tr_py_pages_forget(tr_py_pages *pages)
{
    if (!pages->next)
        return;
    pthread_mutex_lock(&lock);
    unlist(pages);
    pthread_mutex_unlock(&lock);
}

TR_PY_FUNCTION(child_lacks_arrays)
{
    return PyBool_FromLong(absent_bytes > 0); /* which changes only under the GIL */
}

PyMethodDef tr_py_fork_methods[] = {TR_PY_METHOD(child_lacks_arrays), {0}};
