/* A user's plug-in with the static library inside, linked with no special care. */
#include <tailrace/tailrace.h>

tailrace_status plugin_memcpy(void *dst, const void *src, size_t bytes);

tailrace_status plugin_memcpy(void *dst, const void *src, size_t bytes)
{
    return tailrace_memcpy(dst, src, bytes);
}
