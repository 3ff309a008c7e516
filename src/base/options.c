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
#include "base/size.h"

#define PREFIX "TAILRACE_"

typedef struct option {
    const char *variable; /* after the prefix comes the option's name, in either case */
    const char *expected;
    bool (*parse)(const struct option *option, const char *text, void *value);
    void *value;
    const char *words[3]; /* a choice's value is the index of its word */
    size_t low, high;     /* a count's range */
} option;

static tr_options values = {
    .threads = TR_OPTION_AUTO,
    .pinned_max = TR_OPTION_AUTO,
    .device_max = TR_OPTION_AUTO,
    .huge_pages = 1,
    .direct_io = TR_DIRECT_IO_AUTO,
};

/* A word, or its index. */
static bool parse_choice(const option *choice, const char *text, void *value)
{
    size_t number = SIZE_MAX;
    tr_parse_count(text, &number);
    for (size_t i = 0; i < TR_COUNT_OF(choice->words) && choice->words[i]; i++) {
        if (number == i || strcasecmp(text, choice->words[i]) == 0) {
            *(size_t *)value = i;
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
    *(size_t *)value = number;
    return true;
}

static bool parse_auto(const char *text, void *value)
{
    if (strcasecmp(text, "auto") != 0)
        return false;
    *(size_t *)value = TR_OPTION_AUTO;
    return true;
}

static bool parse_count_or_auto(const option *count, const char *text, void *value)
{
    return parse_auto(text, value) || parse_count(count, text, value);
}

static bool parse_size_or_auto(const option *size, const char *text, void *value)
{
    (void)size;
    return parse_auto(text, value) || tr_parse_size(text, value);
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

/* docs/options.md says what each one does. */
static const option table[] = {
    {PREFIX "BACKEND", "auto, cuda or host", parse_choice, &values.backend,
     .words = {"auto", "cuda", "host"}},
    {PREFIX "DEVICE",
     "a device number below " TR_STRINGIFY(TR_MAX_DEVICES), parse_count, &values.device,
                                           .high = TR_MAX_DEVICES - 1},
     {PREFIX "THREADS",
      "auto, or 1 to " TR_STRINGIFY(TR_MAX_THREADS), parse_count_or_auto, &values.threads, .low = 1,
                                    .high = TR_MAX_THREADS},
      {PREFIX "PINNED_MAX", "auto, or a size such as 512M", parse_size_or_auto,
       .value = &values.pinned_max},
      {PREFIX "DEVICE_MAX", "auto, or a size such as 2G", parse_size_or_auto,
       .value = &values.device_max},
      {PREFIX "HUGE_PAGES", "on or off", parse_choice, &values.huge_pages, .words = {"off", "on"}},
      {PREFIX "DIRECT_IO", "auto, on or off", parse_choice, &values.direct_io,
       .words = {"off", "on", "auto"}},
      {PREFIX "LOG", "off, info or debug", parse_choice, &values.log,
       .words = {"off", "info", "debug"}},
      {PREFIX "SYSROOT", "a folder", parse_folder, .value = values.sysroot},
      {PREFIX "TRACE_DIR", "a folder", parse_folder, .value = values.trace_dir},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool fixed;
static bool set_by_call[TR_COUNT_OF(table)];
static char bad_variable[TR_ERROR_MAX];

static const char *name_of(const option *entry)
{
    return entry->variable + strlen(PREFIX);
}

static tailrace_status assign(const option *entry, const char *spelt_as, const char *text)
{
    if (!entry->parse(entry, text, entry->value))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%s is \"%.100s\": expected %s", spelt_as,
                       text, entry->expected);
    return TAILRACE_OK;
}

static void read_environment(void)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < TR_COUNT_OF(table); i++) {
        const char *text = secure_getenv(table[i].variable);
        if (!set_by_call[i] && text && *text &&
            assign(&table[i], table[i].variable, text) != TAILRACE_OK)
            snprintf(bad_variable, sizeof bad_variable, "%s", tailrace_last_error());
    }
    atomic_store(&fixed, true);
    pthread_mutex_unlock(&lock);
}

const tr_options *tr_options_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!atomic_load_explicit(&fixed, memory_order_acquire))
        pthread_once(&once, read_environment);
    return &values;
}

tailrace_status tr_options_check(void)
{
    tr_options_get();
    if (bad_variable[0])
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%s", bad_variable);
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
    pthread_mutex_lock(&lock);
    if (atomic_load(&fixed))
        status = TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                         "%s cannot change: options are fixed once Tailrace has started", name);
    else
        status = assign(&table[i], name, value);
    set_by_call[i] |= status == TAILRACE_OK;
    pthread_mutex_unlock(&lock);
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
