/* A live loop on one thread: a frame goes in at each tick of a camera, and poll tells when a result
 * is ready. The kernel turns each frame into its negative. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <tailrace/tailrace.h>

#include "check.h"

#define WIDTH 640
#define HEIGHT 480
#define FRAMES 30
#define TICK_NS 5000000

typedef struct images {
    unsigned char *dst;
    const unsigned char *src;
} images;

/* One block for each row, and a thread for each pixel. It is PTX so that this file builds without
 * nvcc; with it, the launcher below would be `negate<<<HEIGHT, WIDTH, 0, task->cuda_stream>>>`. */
static const char negate_ptx[] = ".version 6.5\n.target sm_53\n.address_size 64\n"
                                 ".visible .entry negate(.param .align 8 .b8 images[16]) {\n"
                                 "  .reg .b32 row, width, x, pixel; .reg .b64 dst, src;\n"
                                 "  ld.param.u64 dst, [images]; ld.param.u64 src, [images+8];\n"
                                 "  mov.u32 row, %ctaid.x; mov.u32 width, %ntid.x;\n"
                                 "  mov.u32 x, %tid.x; mad.lo.u32 x, row, width, x;\n"
                                 "  mad.wide.u32 src, x, 1, src; mad.wide.u32 dst, x, 1, dst;\n"
                                 "  ld.u8 pixel, [src]; not.b32 pixel, pixel; st.u8 [dst], pixel;\n"
                                 "  ret;\n"
                                 "}\n";

/* The same for a machine with no GPU. */
static void negate_row(const tailrace_launch *launch, tailrace_dim3 block)
{
    const images *both = launch->argument;
    for (size_t at = (size_t)block.x * WIDTH; at < (size_t)(block.x + 1) * WIDTH; at++)
        both->dst[at] = (unsigned char)~both->src[at];
}

static int launch_negate(const tailrace_frame_task *task, void *kernel)
{
    const images both = {task->output->planes[0].address, task->input->planes[0].address};
    const tailrace_launch launch = {.struct_size = sizeof launch,
                                    .grid = {.x = HEIGHT},
                                    .block = {.x = WIDTH},
                                    .argument = &both,
                                    .argument_bytes = sizeof both};
    return (int)tailrace_kernel_launch(kernel, &launch, task->stream);
}

static void capture(tailrace_frames *ring, int tick)
{
    tailrace_frame *frame = NULL;
    check(tailrace_frames_acquire(ring, -1, &frame));
    memset(frame->planes[0].address, tick, (size_t)WIDTH * HEIGHT);
    frame->timestamp = tick;
    check(tailrace_frames_submit(ring, frame));
}

/* False once the ring has ended. */
static bool show(tailrace_frames *ring, int *wrong)
{
    const tailrace_frame *frame = NULL;
    const tailrace_status status = tailrace_frames_receive(ring, 0, &frame);
    if (status == TAILRACE_ERROR_CLOSED)
        return false;
    check(status);
    const unsigned char *pixels = frame->planes[0].address;
    *wrong += pixels[WIDTH * HEIGHT - 1] != 255 - frame->timestamp;
    check(tailrace_frames_release(ring, frame));
    return true;
}

int main(void)
{
    const tailrace_kernel_options code = {
        .struct_size = sizeof code, .twin = negate_row, .image = negate_ptx, .name = "negate"};
    tailrace_kernel *kernel = NULL;
    check(tailrace_kernel_create(&code, &kernel));

    const tailrace_frames_options options = {.struct_size = sizeof options,
                                             .input = {{.width = WIDTH, .rows = HEIGHT}},
                                             .output = {{.width = WIDTH, .rows = HEIGHT}},
                                             .launch = launch_negate,
                                             .user = kernel,
                                             .drop_oldest = true};
    tailrace_frames *ring = NULL;
    check(tailrace_frames_create(&options, &ring));

    struct pollfd results = {.events = POLLIN};
    check(tailrace_frames_descriptor(ring, &results.fd));
    const int camera = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(camera, 0, &(struct itimerspec){{0, TICK_NS}, {0, TICK_NS}}, NULL);

    int wrong = 0;
    for (int tick = 0;;) {
        struct pollfd watched[] = {results, {tick < FRAMES ? camera : -1, POLLIN, 0}};
        uint64_t ticks;
        poll(watched, 2, -1);
        if (watched[0].revents && !show(ring, &wrong))
            break;
        if (watched[1].revents && read(camera, &ticks, sizeof ticks) > 0)
            capture(ring, tick++);
        if (tick == FRAMES)
            check(tailrace_frames_close(ring));
    }

    tailrace_frames_stats stats = {.struct_size = sizeof stats};
    check(tailrace_frames_describe(ring, &stats));
    printf("%d frames shown, %d dropped, %d wrong; median latency %.2f ms\n", (int)stats.received,
           (int)stats.dropped, wrong, stats.latency_p50 * 1e3);
    close(camera);
    tailrace_frames_destroy(ring);
    tailrace_kernel_destroy(kernel);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
