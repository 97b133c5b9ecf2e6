cmake_minimum_required(VERSION 3.16)
project(worker LANGUAGES CXX)
include(libtrun/trun.cmake)

add_executable(worker worker.cpp)
target_compile_features(worker PRIVATE cxx_std_17)
target_link_libraries(worker PRIVATE trun::trun)
