// Data-parallel training of a linear model, in CUDA alone. The gradient is computed in buckets, and
// each bucket's allreduce runs on a second stream while the next bucket is being computed.
#include <cuda_runtime.h>

#include <iostream>
#include <trun/trun.hpp>

constexpr int features = 4096;
constexpr int buckets = 4;
constexpr int bucket_size = features / buckets;
constexpr int batch = 4096;
constexpr int threads = 256;
constexpr int steps = 100;
constexpr float learning_rate = 0.3F;

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// This stands in for your data: each input is +1 or -1, and the right weights are all 1.
__device__ float input(unsigned batch_number, unsigned row, unsigned feature) {
  unsigned hash = batch_number * 0x9e3779b1U + row * features + feature;
  hash = (hash ^ hash >> 16) * 0x85ebca6bU;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
  return hash >> 31 ? 1.0F : -1.0F;
}

__global__ void forward(unsigned batch_number, const float* weights, float* errors, float* loss) {
  const int row = thread_index();
  float error = 0;
  for (int feature = 0; feature < features; ++feature) {
    error += input(batch_number, row, feature) * (weights[feature] - 1);
  }
  errors[row] = error;
  atomicAdd(loss, error * error / batch);
}

__global__ void backward(unsigned batch_number, int first, const float* errors, float* gradient) {
  const int feature = first + thread_index();
  float sum = 0;
  for (int row = 0; row < batch; ++row) sum += input(batch_number, row, feature) * errors[row];
  gradient[feature] = sum / batch;
}

__global__ void update(const float* gradient, float* weights) {
  weights[thread_index()] -= learning_rate * gradient[thread_index()];
}

float* zeros(int count) {
  float* values = nullptr;
  check(cudaMalloc(&values, count * sizeof(float)));
  check(cudaMemset(values, 0, count * sizeof(float)));
  return values;
}

void train(const trun::Worker& worker) {
  check(cudaSetDevice(*worker.device()));
  float* const weights = zeros(features);
  float* const gradient = zeros(features);
  float* const errors = zeros(batch);
  float* const losses = zeros(steps);
  cudaStream_t compute = nullptr;
  cudaStream_t network = nullptr;
  cudaEvent_t event = nullptr;
  check(cudaStreamCreate(&compute));
  check(cudaStreamCreate(&network));
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  const auto order = [event](cudaStream_t earlier, cudaStream_t later) {
    check(cudaEventRecord(event, earlier));
    check(cudaStreamWaitEvent(later, event));
  };
  trun::Options queued;
  queued.stream = network;
  queued.wait = false;

  for (int step = 0; step < steps; ++step) {
    const unsigned batch_number = step * worker.world_size() + worker.rank();
    forward<<<batch / threads, threads, 0, compute>>>(batch_number, weights, errors, losses + step);
    for (int first = 0; first < features; first += bucket_size) {
      backward<<<bucket_size / threads, threads, 0, compute>>>(batch_number, first, errors,
                                                               gradient);
      order(compute, network);
      worker.allreduce(gradient + first, bucket_size, trun::Op::avg, queued);
    }
    order(network, compute);
    update<<<features / threads, threads, 0, compute>>>(gradient, weights);
    check(cudaGetLastError());

    if (step % 20 != 0 && step != steps - 1) continue;
    worker.synchronize();  // Trust no result before this: it throws if a queued call has failed.
    float loss = 0;
    check(cudaMemcpy(&loss, losses + step, sizeof loss, cudaMemcpyDeviceToHost));
    if (worker.is_main()) std::cout << "step " << step << ": loss " << loss << '\n';
  }
}

int main() {
  try {
    train(trun::Worker(trun::Backend::nccl));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
