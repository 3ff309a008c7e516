#include "tool/doctor/recorder/cupti_library.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/util.h"

/* As cuptiGetVersion counts, which still says 18 in CUDA 12.1. records.c knows the layouts of
 * these. */
#define VERSION_12_0 18
#define VERSION_12_8 26
#define VERSION_14_0 140000

static const char *const sonames[] = {"libcupti.so.13", "libcupti.so.12"};

tr_cupti_library tr_cupti;

#define LOOK_UP(library, name) (*(void **)&tr_cupti.name = dlsym(library, #name))

static bool take_functions(void *library)
{
#define REQUIRE(name)                                                                              \
    if (!LOOK_UP(library, name))                                                                   \
        return false;
    TR_CUPTI_FUNCTIONS(REQUIRE)
#undef REQUIRE
    uint32_t version;
    if (tr_cupti.cuptiGetVersion(&version) != CUPTI_SUCCESS || version < VERSION_12_0 ||
        version >= VERSION_14_0)
        return false;
    if (version >= VERSION_12_8) {
        LOOK_UP(library, cuptiActivityEnableDriverApi);
        LOOK_UP(library, cuptiActivityEnableRuntimeApi);
    }
    return true;
}

static bool load_file(const char *file, int flags)
{
    void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL | flags);
    if (!library)
        return false;
    if (take_functions(library))
        return true;
    dlclose(library);
    return false;
}

static bool load_by_name(int flags)
{
    for (size_t i = 0; i < TR_COUNT_OF(sonames); i++) {
        if (load_file(sonames[i], flags))
            return true;
    }
    return false;
}

static bool load_from(const char *root, const char *folder)
{
    for (size_t i = 0; i < TR_COUNT_OF(sonames); i++) {
        char file[PATH_MAX];
        const int length = snprintf(file, sizeof file, "%s/%s/%s", root, folder, sonames[i]);
        if (length < (int)sizeof file && load_file(file, 0))
            return true;
    }
    return false;
}

/* pip's packages have the first layout since CUDA 13, and had the second before. */
static bool load_from_packages(const char *packages)
{
    return load_from(packages, "nvidia/cu13/lib") || load_from(packages, "nvidia/cuda_cupti/lib");
}

typedef TR_LIST(char *) folder_list;

static void add_folder(folder_list *folders, const char *path, size_t length)
{
    for (size_t i = 0; i < folders->count; i++) {
        if (strlen(folders->items[i]) == length && memcmp(folders->items[i], path, length) == 0)
            return;
    }
    char *copy = length > 0 ? strndup(path, length) : NULL;
    if (copy && !TR_LIST_ADD(*folders, copy))
        free(copy);
}

static void add_python_path(folder_list *folders)
{
    for (const char *rest = getenv("PYTHONPATH"); rest && *rest; rest += *rest == ':') {
        const size_t length = strcspn(rest, ":");
        add_folder(folders, rest, length);
        rest += length;
    }
}

/* An extension module shows where its program's packages are, without a call into Python. */
static int add_packages_of(struct dl_phdr_info *module, size_t size, void *folders)
{
    (void)size;
    static const char *const marks[] = {"/site-packages/", "/dist-packages/"};
    for (size_t i = 0; i < TR_COUNT_OF(marks); i++) {
        const char *mark = strstr(module->dlpi_name, marks[i]);
        if (mark)
            add_folder(folders, module->dlpi_name,
                       (size_t)(mark - module->dlpi_name) + strlen(marks[i]) - 1);
    }
    return 0;
}

static void add_pythons_in(folder_list *folders, const char *lib)
{
    DIR *listing = opendir(lib);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        char path[PATH_MAX];
        const int length = snprintf(path, sizeof path, "%s/%s/site-packages", lib, entry->d_name);
        if (strncmp(entry->d_name, "python3", strlen("python3")) == 0 && length < (int)sizeof path)
            add_folder(folders, path, (size_t)length);
    }
    closedir(listing);
}

/* pip puts the recorder in the package's lib/ and in the environment's. */
static void add_own_packages(folder_list *folders)
{
    static const char in_package[] = "/tailrace/lib";
    Dl_info self;
    char lib[PATH_MAX];
    if (!dladdr(&tr_cupti, &self) || !realpath(self.dli_fname, lib))
        return;
    *strrchr(lib, '/') = '\0';
    const size_t above = tr_minus(strlen(lib), strlen(in_package));
    if (strcmp(lib + above, in_package) == 0)
        add_folder(folders, lib, above);
    add_pythons_in(folders, lib);
}

static bool load_from_python(void)
{
    folder_list folders = {0};
    add_python_path(&folders);
    dl_iterate_phdr(add_packages_of, &folders);
    add_own_packages(&folders);

    bool loaded = false;
    for (size_t i = 0; i < folders.count; i++) {
        loaded = loaded || load_from_packages(folders.items[i]);
        free(folders.items[i]);
    }
    free((void *)folders.items);
    return loaded;
}

static bool load_from_toolkit(void)
{
    const char *home = getenv("CUDA_HOME");
    if (!home || !*home)
        home = "/usr/local/cuda";
    return load_from(home, "lib64") || load_from(home, "extras/CUPTI/lib64");
}

/* Python's comes before the machine's, because a PyTorch that is imported later takes whichever
 * library of that name is loaded, and needs its own. */
bool tr_cupti_load(void)
{
    static const char build_folder[] = TR_CUPTI_FOLDER;
    return take_functions(RTLD_DEFAULT) || load_by_name(RTLD_NOLOAD) || load_from_python() ||
           (*build_folder && load_from(build_folder, ".")) || load_by_name(0) ||
           load_from_toolkit();
}
