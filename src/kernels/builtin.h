/* Kernels that are built into the library or the command, and last as long as the process.
 *
 * To add one, write NAME.cu against kernels/portable.h, and put its argument and whatever it shares
 * with its twin in NAME.h. Run `scripts/ptx.sh renew NAME.cu`, and commit NAME.ptx. Then:
 *
 *     tailrace_embed_kernels(TARGET NAME.ptx tr_name_code)      in CMakeLists.txt
 *
 *     extern const tr_gpu_code tr_name_code;
 *     static tr_builtin kernel = TR_BUILTIN(tr_name_code, "tr_entry", twin);
 *     tr_builtin_launch(&kernel, TR_BLOCKS(blocks, threads, &argument), stream);
 */
#ifndef TR_KERNELS_BUILTIN_H
#define TR_KERNELS_BUILTIN_H

#include <tailrace/kernel.h>

/* The kernels of one .cu file. */
typedef struct tr_gpu_code {
    const void *const *ptx;
    /* The same PTX, assembled by the build, which spares the driver the compiling. NULL in a build
     * without the toolkit. */
    const void *const *fatbin;
} tr_gpu_code;

typedef struct tr_builtin {
    const tr_gpu_code *code;
    const char *entry;
    tailrace_cpu_twin *twin;
    _Atomic(tailrace_kernel *) kernel; /* made by the first launch */
} tr_builtin;

/* clang-format off */
#define TR_BUILTIN(code, entry, twin) {&(code), (entry), (twin), NULL}
/* clang-format on */

/* A launch in one dimension. `pointer` is to the argument, and its type gives the size. */
#define TR_BLOCKS(blocks, threads, pointer)                                                        \
    (&(const tailrace_launch){.struct_size = sizeof(tailrace_launch),                              \
                              .grid.x = (uint32_t)(blocks),                                        \
                              .block.x = (threads),                                                \
                              .argument = (pointer),                                               \
                              .argument_bytes = sizeof *(pointer)})

/* As tailrace_kernel_launch. TAILRACE_ERROR_UNSUPPORTED means that the driver cannot load the
 * kernel, as when its PTX compiler is missing. Nothing was enqueued then, and the caller may do the
 * work in another way. */
tailrace_status tr_builtin_launch(tr_builtin *builtin, const tailrace_launch *launch, void *stream);

#endif
