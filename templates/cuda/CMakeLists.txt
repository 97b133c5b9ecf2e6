cmake_minimum_required(VERSION 3.18)
project(worker LANGUAGES CXX CUDA)
include(libtrun/trun.cmake)

add_executable(worker worker.cu)
set_target_properties(worker PROPERTIES CUDA_STANDARD 17)
target_link_libraries(worker PRIVATE trun::trun)
