/* Programs that were written after the doctor's rules, to judge them. Keep the rules free of them:
 * once a case has led to a change, move it to planted.cu. */
#include <thread>
#include <vector>

#include "harness.cuh"

constexpr auto up = cudaMemcpyHostToDevice, down = cudaMemcpyDeviceToHost;

/* Short sweeps, with a look at the residual now and then. */
void solver(const Resources &all, bool faulty)
{
    for (int sweep = 1; sweep <= 2000; sweep++) {
        compute(all.device, 4 * MiB, 400, 0);
        if (faulty)
            CHECK(cudaDeviceSynchronize());
        if (sweep % 100 == 0)
            CHECK(cudaMemcpy(all.pageable, all.device, sizeof(float), down));
    }
}

/* Each frame is registered where it lies, and released when its result is back. */
void camera(const Resources &all, bool faulty)
{
    constexpr size_t frame = 8 * MiB;
    for (int i = 0; i < 30; i++) {
        char *source = (faulty ? all.pageable : all.pinned_in) + i % 16 * frame;
        char *device = all.device + i % 3 * frame;
        const cudaStream_t stream = all.streams[i % 3];
        if (faulty)
            CHECK(cudaHostRegister(source, frame, cudaHostRegisterDefault));
        CHECK(cudaMemcpyAsync(device, source, frame, up, stream));
        compute(device, frame, 12000, stream);
        CHECK(cudaMemcpyAsync(all.pinned_out + i % 3 * frame, device, frame / 4, down, stream));
        if (faulty) {
            CHECK(cudaStreamSynchronize(stream));
            CHECK(cudaHostUnregister(source));
        }
    }
}

/* Four threads serve requests that each fill a small part of the GPU. */
void server(const Resources &all, bool faulty)
{
    std::vector<std::thread> workers;
    for (int worker = 0; worker < 4; worker++) {
        workers.emplace_back([&all, faulty, worker] {
            const cudaStream_t stream = faulty ? 0 : all.streams[worker];
            for (int request = 0; request < 40; request++) {
                compute(all.device + worker * MiB, 16 * KiB, 150000, stream);
                CHECK(cudaStreamSynchronize(stream));
            }
        });
    }
    for (std::thread &worker : workers)
        worker.join();
}

/* Results are fetched record by record. */
void records(const Resources &all, bool faulty)
{
    constexpr size_t record = 256, bytes = 200 * record;
    const size_t piece = faulty ? record : bytes;
    for (int batch = 0; batch < 20; batch++) {
        compute(all.device, 32 * MiB, 3000, 0);
        for (size_t at = 0; at < bytes; at += piece)
            CHECK(cudaMemcpy(all.pageable + at, all.device + at, piece, down));
    }
}

/* A helper that allocates its own temporary and waits before it frees it: two faults in one. */
void library_call(const Resources &all, bool faulty)
{
    for (int i = 0; i < 50; i++) {
        char *temporary = all.scratch;
        if (faulty)
            CHECK(cudaMalloc(&temporary, 48 * MiB));
        compute(temporary, 48 * MiB, 1200, all.streams[0]);
        compute(all.device, 8 * MiB, 2000, all.streams[0]);
        if (faulty) {
            CHECK(cudaDeviceSynchronize());
            CHECK(cudaFree(temporary));
        }
        work_on_host(600);
    }
}

/* Large blocks are scanned, and nothing comes back. The healthy variant has two buffers and a copy
 * stream. */
void scan(const Resources &all, bool faulty)
{
    constexpr size_t block = 48 * MiB;
    const cudaStream_t computing = all.streams[0], copying = all.streams[faulty ? 0 : 1];
    for (int i = 0; i < 40; i++) {
        char *device = all.device + i % 2 * block;
        if (!faulty && i >= 2)
            CHECK(cudaStreamWaitEvent(copying, all.events[i % 2]));
        CHECK(cudaMemcpyAsync(device, all.pinned_in + i % 2 * block, block, up, copying));
        if (!faulty) {
            CHECK(cudaEventRecord(all.events[2], copying));
            CHECK(cudaStreamWaitEvent(computing, all.events[2]));
        }
        compute(device, block, 1300, computing);
        if (!faulty)
            CHECK(cudaEventRecord(all.events[i % 2], computing));
    }
}

/* Healthy: a graph answers one request at a time. */
void graph_replay(const Resources &all, bool)
{
    const cudaStream_t stream = all.streams[0];
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMemcpyAsync(all.device, all.pinned_in, 16 * KiB, up, stream));
    for (int layer = 0; layer < 8; layer++)
        compute(all.device, 4 * MiB, 2000, stream);
    CHECK(cudaMemcpyAsync(all.pinned_out, all.device, 4 * KiB, down, stream));
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
    for (int request = 0; request < 50; request++) {
        CHECK(cudaGraphLaunch(runnable, stream));
        CHECK(cudaStreamSynchronize(stream));
        work_on_host(200);
    }
    CHECK(cudaGraphExecDestroy(runnable));
    CHECK(cudaGraphDestroy(graph));
}

int main()
{
    return serve({
        {"solver", solver},
        {"camera", camera},
        {"server", server},
        {"records", records},
        {"library-call", library_call},
        {"scan", scan},
        {"graph-replay", graph_replay},
    });
}
