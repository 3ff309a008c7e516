/* Preloaded into a program: fails one of the allocations that the program's own code makes, and
 * counts those that it never frees.
 *
 * FAILING_HEAP_NTH is the one to fail, from 1. FAILING_HEAP_REPORT is a file that gets two numbers
 * at exit: the allocations asked for, and those still alive. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_ALIVE 4096

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own names */
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t each);
void *__libc_realloc(void *old, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void *memory);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static uintptr_t code_start, code_end;
static size_t doomed;
static atomic_size_t asked, alive_end;
static _Atomic(void *) alive[MAX_ALIVE];

/* The program comes first. */
static int find_code(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            code_start = object->dlpi_addr + segment->p_vaddr;
            code_end = code_start + segment->p_memsz;
        }
    }
    return 1;
}

__attribute__((constructor)) static void start(void)
{
    const char *nth = getenv("FAILING_HEAP_NTH");
    doomed = nth ? strtoull(nth, NULL, 10) : 0;
    dl_iterate_phdr(find_code, NULL);
}

__attribute__((destructor)) static void report(void)
{
    size_t count = 0;
    for (size_t i = 0; i < alive_end; i++)
        count += alive[i] != NULL;
    const char *path = getenv("FAILING_HEAP_REPORT");
    FILE *file = path ? fopen(path, "we") : NULL;
    if (file) {
        fprintf(file, "%zu %zu\n", asked, count);
        fclose(file);
    }
}

static bool is_ours(const void *caller)
{
    return (uintptr_t)caller >= code_start && (uintptr_t)caller < code_end;
}

static bool fails(const void *caller)
{
    if (!is_ours(caller) || atomic_fetch_add(&asked, 1) + 1 != doomed)
        return false;
    errno = ENOMEM;
    return true;
}

static bool replace(void *old, void *new)
{
    for (size_t i = 0; i < alive_end; i++) {
        void *expected = old;
        if (alive[i] == old && atomic_compare_exchange_strong(&alive[i], &expected, new))
            return true;
    }
    return false;
}

static void *note(const void *caller, void *memory)
{
    while (memory && is_ours(caller) && !replace(NULL, memory)) {
        if (atomic_fetch_add(&alive_end, 1) >= MAX_ALIVE)
            abort();
    }
    return memory;
}

#define CALLER __builtin_return_address(0)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
void *malloc(size_t bytes)
{
    return fails(CALLER) ? NULL : note(CALLER, __libc_malloc(bytes));
}

void *calloc(size_t count, size_t each)
{
    return fails(CALLER) ? NULL : note(CALLER, __libc_calloc(count, each));
}

void *aligned_alloc(size_t alignment, size_t bytes)
{
    return fails(CALLER) ? NULL : note(CALLER, __libc_memalign(alignment, bytes));
}

static void *resize(const void *caller, void *old, size_t bytes)
{
    if (fails(caller))
        return NULL;
    if (old)
        replace(old, NULL);
    return note(caller, __libc_realloc(old, bytes));
}

void *realloc(void *old, size_t bytes)
{
    return resize(CALLER, old, bytes);
}

void *reallocarray(void *old, size_t count, size_t each)
{
    size_t bytes;
    return resize(CALLER, old, __builtin_mul_overflow(count, each, &bytes) ? SIZE_MAX : bytes);
}

char *strdup(const char *text)
{
    char *copy = resize(CALLER, NULL, strlen(text) + 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

void free(void *memory)
{
    if (memory)
        replace(memory, NULL);
    __libc_free(memory);
}

void *mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    if (fails(CALLER))
        return MAP_FAILED;
    return (void *)syscall(SYS_mmap, address, bytes, protection, flags, fd, offset);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
