/* A user's program, in the part of C that is C++ too. */
#include <stdio.h>

#include <tailrace/tailrace.h>

int main(void)
{
    char copy[sizeof "copied"];
    if (tailrace_memcpy(copy, "copied", sizeof copy) != TAILRACE_OK)
        return 1;
    printf("%s by %s\n", copy, tailrace_version());
    return 0;
}
