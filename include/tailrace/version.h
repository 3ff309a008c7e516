/* The version of the headers, and of the library that is loaded. */
#ifndef TAILRACE_VERSION_H
#define TAILRACE_VERSION_H

#ifdef __cplusplus
extern "C" {
#endif

#define TAILRACE_VERSION_MAJOR 0
#define TAILRACE_VERSION_MINOR 2
#define TAILRACE_VERSION_PATCH 0

/* The loaded library's version, as "major.minor.patch". */
const char *tailrace_version(void);

#ifdef __cplusplus
}
#endif

#endif
