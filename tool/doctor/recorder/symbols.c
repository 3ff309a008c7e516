#include "tool/doctor/recorder/symbols.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "tool/doctor/index.h"

/* A larger table is a framework's, where a search costs more than its private names are worth. */
#define MAX_SYMBOLS 200000

typedef struct image {
    const char *bytes;
    size_t size;
} image;

static const void *part_of(image file, size_t offset, size_t bytes)
{
    return offset <= file.size && bytes <= file.size - offset ? file.bytes + offset : NULL;
}

static char *search_table(image file, const Elf64_Shdr *table, const Elf64_Shdr *strings,
                          uintptr_t offset)
{
    const Elf64_Sym *symbols = part_of(file, table->sh_offset, table->sh_size);
    const char *names = part_of(file, strings->sh_offset, strings->sh_size);
    const size_t count = table->sh_size / sizeof *symbols;
    for (size_t i = 0; symbols && names && count <= MAX_SYMBOLS && i < count; i++) {
        const Elf64_Sym *symbol = &symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
            offset - symbol->st_value < symbol->st_size && symbol->st_name < strings->sh_size)
            return strndup(names + symbol->st_name, strings->sh_size - symbol->st_name);
    }
    return NULL;
}

static char *search_image(image file, uintptr_t offset)
{
    const Elf64_Ehdr *header = part_of(file, 0, sizeof *header);
    const Elf64_Shdr *sections =
        header ? part_of(file, header->e_shoff, header->e_shnum * sizeof *sections) : NULL;
    for (size_t i = 0; sections && i < header->e_shnum; i++) {
        if (sections[i].sh_type == SHT_SYMTAB && sections[i].sh_link < header->e_shnum)
            return search_table(file, &sections[i], &sections[sections[i].sh_link], offset);
    }
    return NULL;
}

/* The loader knows only exported functions. The file may name the rest. */
static char *search_file(const char *path, uintptr_t offset)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct stat status;
    const size_t size = fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED)
        return NULL;
    char *name = search_image((image){bytes, size}, offset);
    munmap(bytes, size);
    return name;
}

static tr_symbol look_up(uintptr_t address)
{
    Dl_info info;
    struct link_map *object;
    if (!dladdr1((void *)address, &info, (void **)&object, RTLD_DL_LINKMAP))
        return (tr_symbol){"", "", address};
    const bool is_program = !*object->l_name;
    const uintptr_t offset = address - object->l_addr;
    const char *module =
        strdup(is_program ? program_invocation_short_name : basename(object->l_name));
    const char *function =
        info.dli_sname ? strdup(info.dli_sname)
                       : search_file(is_program ? "/proc/self/exe" : object->l_name, offset);
    return (tr_symbol){module ? module : "", function ? function : "", offset};
}

tr_symbol tr_symbols_find(uintptr_t address)
{
    static tr_index addresses;
    static TR_LIST(tr_symbol) symbols;
    const uint32_t number = TR_LIST_RESERVE(symbols, symbols.count + 1)
                                ? tr_index_add(&addresses, &address, sizeof address)
                                : TR_NONE;
    if (number == TR_NONE)
        return (tr_symbol){"", "", address};
    if (number == symbols.count)
        symbols.items[symbols.count++] = look_up(address);
    return symbols.items[number];
}

/* From libstdc++, which the recorder is linked with. */
char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

const char *tr_symbols_demangle(const char *name)
{
    static tr_index mangled;
    static TR_LIST(char *) plain;
    if (strncmp(name, "_Z", 2) != 0 || !TR_LIST_RESERVE(plain, plain.count + 1))
        return name;
    const uint32_t number = tr_index_add(&mangled, name, strlen(name));
    if (number == plain.count)
        plain.items[plain.count++] = __cxa_demangle(name, NULL, NULL, NULL);
    return number != TR_NONE && plain.items[number] ? plain.items[number] : name;
}
