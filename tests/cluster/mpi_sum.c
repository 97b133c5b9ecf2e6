/* Sums the ranks. With an argument, rank 1 misbehaves first: a(bort), e(xit), k(ill), m(isuse),
 * s(pawn) or w(ait) for a signal. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int rank = 0;
  int sum = 0;
  int neighbours = 0;
  MPI_Comm host;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_size(host, &neighbours);
  const int fault = argc > 1 && rank == 1 ? argv[1][0] : 0;
  if (fault == 'a') MPI_Abort(MPI_COMM_WORLD, 42);
  if (fault == 'e') return 0;
  if (fault == 'k') raise(SIGKILL);
  if (fault == 'm') MPI_Send(&rank, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
  if (fault == 's') {
    MPI_Comm child;
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                   MPI_ERRCODES_IGNORE);
  }
  if (fault == 'w') {
    printf("waiting\n");
    fflush(stdout);
    pause();
  }
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("sum %d, %d here\n", sum, neighbours);
  fflush(stdout);
  return MPI_Finalize();
}
