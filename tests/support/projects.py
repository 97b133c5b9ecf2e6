"""A user's C project, whose ranks print the factorial of their number."""

C_PROGRAM = """
#include <stdio.h>
#include <trun/trun.h>
int main(void) {
  trun_worker* worker;
  if (trun_worker_create(NULL, &worker)) return 1;
  int value = trun_rank(worker) + 1;
  if (trun_allreduce(worker, &value, &value, 1, TRUN_INT32, TRUN_PROD, NULL)) return 1;
  printf("%d\\n", value);
  return trun_worker_close(worker);
}
"""
CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(user C)
find_package(trun 0.1 REQUIRED)
foreach(library trun trun_static)
  add_executable(with_${library} main.c)
  target_link_libraries(with_${library} trun::${library})
endforeach()
"""
