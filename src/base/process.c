#include "base/process.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"
#include "build_key.h"

/* The state is raw structs, whose layout and meaning may change with any edit. So the note's name
 * has a hash of the sources. Release 0.1.0 looks for the bare name, and never finds this one. */
#define NOTE_NAME "Tailrace " TR_BUILD_KEY
#define NOTE_TYPE 1

typedef struct directory {
    _Atomic(void *) parts[TR_SHARED_PARTS];
} directory;

/* A symbol would not do: an executable exports none, and RTLD_LOCAL hides a plug-in's. So each copy
 * has an ELF note with the distance to its directory, and the first one loaded serves them all. */
__attribute__((used, visibility("hidden"))) directory tr_process_directory;

/* clang-format off */
__asm__(".pushsection .note.tailrace, \"a\", %note\n"
        ".balign 4\n"
        ".long 2f - 1f, 4, " TR_STRINGIFY(NOTE_TYPE) "\n"
        "1: .asciz \"" NOTE_NAME "\"\n"
        "2: .balign 4\n"
        ".long tr_process_directory - .\n"
        ".popsection");
/* clang-format on */

static directory *find_in_notes(const char *notes, size_t bytes, size_t alignment)
{
    ElfW(Nhdr) header;
    for (size_t at = 0; at + sizeof header <= bytes;) {
        memcpy(&header, notes + at, sizeof header);
        const char *name = notes + at + sizeof header;
        size_t body = tr_round_up(at + sizeof header + header.n_namesz, alignment);
        at = tr_round_up(body + header.n_descsz, alignment);

        int32_t distance;
        if (at <= bytes && header.n_type == NOTE_TYPE && header.n_descsz == sizeof distance &&
            header.n_namesz == sizeof NOTE_NAME && memcmp(name, NOTE_NAME, sizeof NOTE_NAME) == 0) {
            memcpy(&distance, notes + body, sizeof distance);
            return (directory *)((uintptr_t)(notes + body) + (uintptr_t)(intptr_t)distance);
        }
    }
    return NULL;
}

static int find_in_object(struct dl_phdr_info *object, size_t size, void *result)
{
    (void)size;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_NOTE)
            continue;
        directory *found = find_in_notes((const char *)(object->dlpi_addr + segment->p_vaddr),
                                         segment->p_memsz, tr_max(segment->p_align, 4));
        if (found) {
            *(directory **)result = found;
            return 1;
        }
    }
    return 0;
}

static void keep_loaded(const void *address)
{
    Dl_info symbol;
    struct link_map *object;
    /* The executable has no name, and needs no keeping. The handle is never closed. */
    if (dladdr1(address, &symbol, (void **)&object, RTLD_DL_LINKMAP) && object->l_name[0])
        dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

void tr_process_stay_loaded(void)
{
    static atomic_bool kept;
    if (!atomic_exchange(&kept, true))
        keep_loaded(&tr_process_directory);
}

void *tr_process_share(tr_shared_part part, void *own)
{
    static directory settled;
    void *state = atomic_load_explicit(&settled.parts[part], memory_order_acquire);
    if (state)
        return state;

    directory *first = &tr_process_directory;
    dl_iterate_phdr(find_in_object, (void *)&first);
    if (first != &tr_process_directory)
        keep_loaded(first);
    tr_process_stay_loaded();

    if (atomic_compare_exchange_strong(&first->parts[part], &state, own))
        state = own;
    atomic_store_explicit(&settled.parts[part], state, memory_order_release);
    return state;
}
