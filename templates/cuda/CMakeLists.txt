cmake_minimum_required(VERSION 3.23)
# PTX alone would not load under a driver that is older than the toolkit.
set(CMAKE_CUDA_ARCHITECTURES all-major CACHE STRING "The GPUs to compile for")
project(worker LANGUAGES CXX CUDA)
include(libtrun/trun.cmake)

add_executable(worker worker.cu)
set_target_properties(worker PROPERTIES CUDA_STANDARD 17)
target_link_libraries(worker PRIVATE trun::trun)
