// Every rank fills a buffer on its GPU, and NCCL sums them on the same stream.
#include <cuda_runtime.h>

#include <iostream>
#include <trun/trun.hpp>

__global__ void fill(float* values, float value) {
  values[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

int main() {
  try {
    const trun::Worker worker(trun::Backend::nccl);
    check(cudaSetDevice(*worker.device()));

    constexpr int blocks = 4096;
    constexpr int threads = 256;
    float* values = nullptr;
    cudaStream_t stream = nullptr;
    check(cudaMalloc(&values, blocks * threads * sizeof(float)));
    check(cudaStreamCreate(&stream));
    fill<<<blocks, threads, 0, stream>>>(values, static_cast<float>(worker.rank() + 1));
    check(cudaGetLastError());

    trun::Options options;
    options.stream = stream;
    worker.allreduce(values, blocks * threads, trun::Op::sum, options);

    float sum = 0;
    check(cudaMemcpy(&sum, values, sizeof sum, cudaMemcpyDeviceToHost));
    std::cout << "rank " << worker.rank() << " of " << worker.world_size() << ": the sum is " << sum
              << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
