/* What the doctor's example programs share. Each holds cases that can run with a fault or repaired.
 *
 *     echo "pageable fault" | ./planted
 *
 * It prints "ready", and then the seconds of each case that a line of its input names. */
#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <map>
#include <random>
#include <string>

#define CHECK(call) check((call), #call)

inline void check(cudaError_t error, const char *call)
{
    if (error != cudaSuccess) {
        std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(error));
        std::exit(1);
    }
}

constexpr size_t KiB = 1024, MiB = 1024 * KiB;
constexpr size_t buffer_bytes = 128 * MiB;
constexpr int stream_count = 8;

struct Resources {
    char *pageable, *pinned_in, *pinned_out, *device, *scratch;
    cudaStream_t streams[stream_count]; /* blocking ones, as cudaStreamCreate makes them */
    cudaEvent_t events[stream_count];
};

/* Its time grows with the rounds, and it fills the GPU if it has a MiB or more. */
__global__ void iterate(float *values, int rounds)
{
    float value = values[blockIdx.x * blockDim.x + threadIdx.x];
#pragma unroll 16
    for (int i = 0; i < rounds; i++)
        value = value * 0.999f + 0.5f;
    values[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

inline void compute(char *device, size_t bytes, int rounds, cudaStream_t stream)
{
    iterate<<<bytes / sizeof(float) / 256, 256, 0, stream>>>((float *)device, rounds);
    CHECK(cudaGetLastError());
}

inline double now()
{
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

/* Stands for what a program does on the CPU between its calls. */
inline void work_on_host(double microseconds)
{
    for (const double end = now() + microseconds * 1e-6; now() < end;)
        continue;
}

inline Resources make_resources()
{
    Resources all;
    all.pageable = new char[buffer_bytes];
    CHECK(cudaMallocHost(&all.pinned_in, buffer_bytes));
    CHECK(cudaMallocHost(&all.pinned_out, buffer_bytes));
    CHECK(cudaMalloc(&all.device, buffer_bytes));
    CHECK(cudaMalloc(&all.scratch, buffer_bytes));
    std::mt19937_64 random;
    for (size_t i = 0; i < buffer_bytes / sizeof(uint64_t); i++)
        ((uint64_t *)all.pageable)[i] = random();
    std::memcpy(all.pinned_in, all.pageable, buffer_bytes);
    for (int i = 0; i < stream_count; i++) {
        CHECK(cudaStreamCreate(&all.streams[i]));
        CHECK(cudaEventCreateWithFlags(&all.events[i], cudaEventDisableTiming));
    }
    cudaFuncAttributes loaded;
    CHECK(cudaFuncGetAttributes(&loaded, iterate));
    return all;
}

using Case = void (*)(const Resources &, bool faulty);

inline int serve(const std::map<std::string, Case> &cases)
{
    const Resources all = make_resources();
    std::cout << "ready" << std::endl;
    for (std::string name, variant; std::cin >> name >> variant;) {
        if (!cases.count(name) || (variant != "fault" && variant != "healthy")) {
            std::cerr << "there is no case \"" << name << " " << variant << "\"\n";
            return 2;
        }
        const double start = now();
        cases.at(name)(all, variant == "fault");
        CHECK(cudaDeviceSynchronize());
        std::cout << now() - start << std::endl;
    }
    return 0;
}
