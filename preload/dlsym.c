/* dlsym. Its answer depends on its caller, which libc reads from the return address.
 * So the hook never calls libc's: it has the answer itself, or jumps there with the stack
 * unchanged. */
#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>

#include "backend/cuda/driver.h"
#include "preload/hooks.h"
#include "preload/loader.h"
#include "preload/variables.h"

/* Returned in two registers. */
typedef struct verdict {
    void *hook;     /* the answer; if NULL... */
    tr_dlsym *next; /* ...where to jump */
} verdict;

/* Whether the caller's own lookup would give `in_driver`. */
static bool finds(void *handle, const char *symbol, const void *caller, const void *in_driver)
{
    tr_dlsym *look_up = tr_loader_dlsym();
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        return look_up(handle, symbol) == in_driver;

    Dl_info place;
    struct link_map *object;
    if (!dladdr1(caller, &place, (void **)&object, RTLD_DL_LINKMAP))
        return false;
    /* A library that asks for the next definition is another interposer, and is left to it. */
    bool is_executable = !object->l_prev;
    if (handle == RTLD_NEXT && !is_executable)
        return false;

    /* The caller searches both of these scopes, in an order that cannot be known here. */
    void *global = look_up(RTLD_DEFAULT, symbol);
    void *local = is_executable ? NULL : tr_loader_find_in(object->l_name, symbol);
    return (global || local) && (!global || global == in_driver) && (!local || local == in_driver);
}

static void *find_hook(void *handle, const char *symbol, const void *caller)
{
    tr_variables_give_back(caller); /* it may be about to fill them */
    const tr_entry *entry = tr_entry_named(symbol);
    if (!entry || tr_cuda_driver_is_loading())
        return NULL;
    void *in_driver = tr_loader_find_in_driver(symbol);
    if (!in_driver || !finds(handle, symbol, caller, in_driver))
        return NULL;
    dlerror(); /* a lookup that succeeds leaves no error */
    return tr_entry_hook(entry, in_driver);
}

__attribute__((used, visibility("hidden"))) verdict
tr_preload_judge_lookup(void *handle, const char *symbol, const void *caller);

TR_UNINSTRUMENTED verdict tr_preload_judge_lookup(void *handle, const char *symbol,
                                                  const void *caller)
{
    /* Other names must get by without a call into libc, which may be what is being looked up. */
    bool may_be_ours = symbol[0] == 'c' && symbol[1] == 'u' && symbol[2] >= 'A' && symbol[2] <= 'Z';
    return (verdict){may_be_ours ? find_hook(handle, symbol, caller) : NULL, tr_loader_dlsym()};
}

/* clang-format off */
__asm__(".pushsection .text\n"
        ".globl dlsym\n"
        ".type dlsym, %function\n"
        ".balign 16\n"
        "dlsym:\n"
        ".cfi_startproc\n"
#if defined(__x86_64__)
        "    endbr64\n"
        "    mov (%rsp), %rdx\n"
        "    sub $24, %rsp\n"
        "    .cfi_adjust_cfa_offset 24\n"
        "    mov %rdi, (%rsp)\n"
        "    mov %rsi, 8(%rsp)\n"
        "    call tr_preload_judge_lookup\n"
        "    mov (%rsp), %rdi\n"
        "    mov 8(%rsp), %rsi\n"
        "    add $24, %rsp\n"
        "    .cfi_adjust_cfa_offset -24\n"
        "    test %rax, %rax\n"
        "    jnz 1f\n"
        "    jmp *%rdx\n"
#elif defined(__aarch64__)
        "    hint #34\n" /* bti c */
        "    stp x29, x30, [sp, #-32]!\n"
        "    .cfi_adjust_cfa_offset 32\n"
        "    .cfi_rel_offset x29, 0\n"
        "    .cfi_rel_offset x30, 8\n"
        "    mov x29, sp\n"
        "    stp x0, x1, [sp, #16]\n"
        "    mov x2, x30\n"
        "    bl tr_preload_judge_lookup\n"
        "    mov x17, x0\n"
        "    mov x16, x1\n"
        "    ldp x0, x1, [sp, #16]\n"
        "    ldp x29, x30, [sp], #32\n"
        "    .cfi_adjust_cfa_offset -32\n"
        "    .cfi_restore x29\n"
        "    .cfi_restore x30\n"
        "    cbnz x17, 2f\n"
        "    br x16\n"
        "2:  mov x0, x17\n"
#endif
        "1:  ret\n"
        ".cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection");
/* clang-format on */
