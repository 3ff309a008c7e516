#include "base/options.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tailrace/option.h>

#include "base/error.h"
#include "base/process.h"
#include "base/size.h"

#define PREFIX "TAILRACE_"

typedef struct option {
    const char *variable; /* after the prefix comes the option's name, in either case */
    const char *expected;
    bool (*parse)(const struct option *option, const char *text, void *value);
    size_t offset;        /* of its value in tr_options */
    const char *words[3]; /* a choice's value is the index of its word */
    size_t low, high;     /* a count's range */
} option;

/* A word, or its index. */
static bool parse_choice(const option *choice, const char *text, void *value)
{
    size_t number = SIZE_MAX;
    tr_parse_count(text, &number);
    for (size_t i = 0; i < TR_COUNT_OF(choice->words) && choice->words[i]; i++) {
        if (number == i || strcasecmp(text, choice->words[i]) == 0) {
            *(atomic_size_t *)value = i;
            return true;
        }
    }
    return false;
}

static bool parse_count(const option *count, const char *text, void *value)
{
    size_t number;
    if (!tr_parse_count(text, &number) || number < count->low || number > count->high)
        return false;
    *(atomic_size_t *)value = number;
    return true;
}

static bool parse_auto(const char *text, void *value)
{
    if (strcasecmp(text, "auto") != 0)
        return false;
    *(atomic_size_t *)value = TR_OPTION_AUTO;
    return true;
}

static bool parse_count_or_auto(const option *count, const char *text, void *value)
{
    return parse_auto(text, value) || parse_count(count, text, value);
}

static bool parse_size_or_auto(const option *size, const char *text, void *value)
{
    (void)size;
    size_t bytes;
    if (!tr_parse_size(text, &bytes))
        return parse_auto(text, value);
    *(atomic_size_t *)value = bytes;
    return true;
}

static bool parse_folder(const option *folder, const char *text, void *value)
{
    (void)folder;
    struct stat file;
    if (strlen(text) >= PATH_MAX || stat(text, &file) != 0 || !S_ISDIR(file.st_mode))
        return false;
    memcpy(value, text, strlen(text) + 1);
    return true;
}

#define FIELD(name) .offset = offsetof(tr_options, name)

/* docs/options.md says what each one does. */
/* clang-format off */
static const option table[] = {
    {PREFIX "BACKEND", "auto, cuda or host", parse_choice, FIELD(backend),
     .words = {"auto", "cuda", "host"}},
    {PREFIX "DEVICE", "a device number below " TR_STRINGIFY(TR_MAX_DEVICES), parse_count,
     FIELD(device), .high = TR_MAX_DEVICES - 1},
    {PREFIX "THREADS", "auto, or 1 to " TR_STRINGIFY(TR_MAX_THREADS), parse_count_or_auto,
     FIELD(threads), .low = 1, .high = TR_MAX_THREADS},
    {PREFIX "PINNED_MAX", "auto, or a size such as 512M", parse_size_or_auto, FIELD(pinned_max)},
    {PREFIX "DEVICE_MAX", "auto, or a size such as 2G", parse_size_or_auto, FIELD(device_max)},
    {PREFIX "HUGE_PAGES", "on or off", parse_choice, FIELD(huge_pages), .words = {"off", "on"}},
    {PREFIX "DIRECT_IO", "auto, on or off", parse_choice, FIELD(direct_io),
     .words = {"off", "on", "auto"}},
    {PREFIX "PACK", "on or off", parse_choice, FIELD(pack), .words = {"off", "on"}},
    {PREFIX "LOG", "off, info or debug", parse_choice, FIELD(log),
     .words = {"off", "info", "debug"}},
    {PREFIX "SYSROOT", "a folder", parse_folder, FIELD(sysroot)},
    {PREFIX "TRACE_DIR", "a folder", parse_folder, FIELD(trace_dir)},
};
/* clang-format on */

typedef struct settings {
    tr_options values;
    pthread_once_t once;
    pthread_mutex_t lock; /* guards every change */
    bool in_use;          /* by some copy, which has read the environment */
    atomic_bool set_by_call[TR_COUNT_OF(table)];
    char bad_variable[TR_COUNT_OF(table)][TR_ERROR_MAX];
} settings;

static settings *shared_settings(void)
{
    static settings own = {
        .values = {.threads = TR_OPTION_AUTO,
                   .pinned_max = TR_OPTION_AUTO,
                   .device_max = TR_OPTION_AUTO,
                   .huge_pages = 1,
                   .direct_io = TR_DIRECT_IO_AUTO},
        .once = PTHREAD_ONCE_INIT,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    return tr_process_share(TR_SHARED_OPTIONS, &own);
}

/* Set once this copy has used them. */
static _Atomic(const tr_options *) used;

static const char *name_of(const option *entry)
{
    return entry->variable + strlen(PREFIX);
}

static tailrace_status assign(const option *entry, const char *spelt_as, const char *text)
{
    if (!entry->parse(entry, text, (char *)&shared_settings()->values + entry->offset))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%s is \"%.100s\": expected %s", spelt_as,
                       text, entry->expected);
    return TAILRACE_OK;
}

static void before_fork(void)
{
    pthread_mutex_lock(&shared_settings()->lock);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&shared_settings()->lock);
}

static void watch_for_fork(void)
{
    pthread_atfork(before_fork, after_fork, after_fork);
}

static settings *lock_settings(void)
{
    settings *all = shared_settings();
    pthread_once(&all->once, watch_for_fork);
    pthread_mutex_lock(&all->lock);
    return all;
}

static void start_using(void)
{
    settings *all = lock_settings();
    for (size_t i = 0; i < TR_COUNT_OF(table) && !all->in_use; i++) {
        const char *text = secure_getenv(table[i].variable);
        if (!all->set_by_call[i] && text && *text &&
            assign(&table[i], table[i].variable, text) != TAILRACE_OK)
            snprintf(all->bad_variable[i], TR_ERROR_MAX, "%s", tailrace_last_error());
    }
    all->in_use = true;
    atomic_store(&used, &all->values);
    pthread_mutex_unlock(&all->lock);
}

const tr_options *tr_options_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!atomic_load_explicit(&used, memory_order_acquire))
        pthread_once(&once, start_using);
    return atomic_load_explicit(&used, memory_order_acquire);
}

tailrace_status tr_options_check(void)
{
    tr_options_get();
    const settings *all = shared_settings();
    for (size_t i = 0; i < TR_COUNT_OF(table); i++) {
        if (all->bad_variable[i][0] && !all->set_by_call[i])
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%s", all->bad_variable[i]);
    }
    return TAILRACE_OK;
}

tailrace_status tailrace_option_set(const char *name, const char *value)
{
    TR_REQUIRE(name);
    TR_REQUIRE(value);
    size_t i = 0;
    while (i < TR_COUNT_OF(table) && strcasecmp(name, name_of(&table[i])) != 0)
        i++;
    if (i == TR_COUNT_OF(table))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "there is no option \"%.100s\"", name);

    tailrace_status status;
    settings *all = lock_settings();
    /* A folder's name cannot be changed while another copy may be reading it. */
    if (atomic_load(&used) || (all->in_use && table[i].parse == parse_folder))
        status = TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                         "%s cannot change: options are fixed once Tailrace has started", name);
    else
        status = assign(&table[i], name, value);
    if (status == TAILRACE_OK)
        all->set_by_call[i] = true;
    pthread_mutex_unlock(&all->lock);
    return status;
}

/* How alike two names are: the pairs of neighbouring letters that they share. */
static size_t likeness(const char *typed, size_t length, const char *known)
{
    size_t shared = 0;
    for (size_t i = 0; i + 1 < length; i++)
        shared += strcasestr(known, (char[]){typed[i], typed[i + 1], '\0'}) != NULL;
    return shared;
}

static tailrace_status check_spelling(const char *typed, size_t length)
{
    const option *nearest = NULL;
    size_t best = 1; /* one shared pair is chance */
    for (const option *entry = table; entry < table + TR_COUNT_OF(table); entry++) {
        if (strlen(name_of(entry)) == length && memcmp(typed, name_of(entry), length) == 0)
            return TAILRACE_OK;
        size_t score = likeness(typed, length, name_of(entry));
        if (score > best) {
            best = score;
            nearest = entry;
        }
    }
    return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, PREFIX "%.*s is no option, and is ignored%s%s",
                   (int)tr_min(length, 100), typed, nearest ? "; the nearest is " : "",
                   nearest ? nearest->variable : "");
}

tailrace_status tr_options_check_spelling(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        if (strncmp(*entry, PREFIX, strlen(PREFIX)) == 0) {
            const char *typed = *entry + strlen(PREFIX);
            TR_TRY(check_spelling(typed, strcspn(typed, "=")));
        }
    }
    return TAILRACE_OK;
}
