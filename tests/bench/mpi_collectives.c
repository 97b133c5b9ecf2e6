/* The peers' side of collectives.py: `mpi_collectives BYTES...` prints the microseconds of a
 * float32 sum for each size, or of a barrier for 0. It times as `trun bench` does. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static double seconds_per_call(float* in, float* out, int count, int calls) {
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Barrier(MPI_COMM_WORLD);
  const double began = MPI_Wtime();
  for (int call = 0; call < calls; ++call) {
    if (count == 0) MPI_Barrier(MPI_COMM_WORLD);
    if (count > 0) MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
  double took = (MPI_Wtime() - began) / calls / ranks;
  MPI_Allreduce(MPI_IN_PLACE, &took, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return took;
}

static float* ones(size_t count) {
  float* data = mmap(NULL, count * 4, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(data, count * 4, MADV_HUGEPAGE);
  for (size_t at = 0; at < count; ++at) data[at] = 1;
  return data;
}

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const size_t most = (size_t)atoi(argv[argc - 1]) / 4 + 1;
  float* in = ones(most);
  float* out = ones(most);
  for (int at = 1; at < argc; ++at) {
    const int count = atoi(argv[at]) / 4;
    seconds_per_call(in, out, count, 1);
    int calls = 3;
    double took = seconds_per_call(in, out, count, calls);
    while (took * calls < 0.04) took = seconds_per_call(in, out, count, calls *= 4);
    if (rank == 0) printf("%f\n", took * 1e6);
  }
  fflush(stdout);
  return MPI_Finalize();
}
