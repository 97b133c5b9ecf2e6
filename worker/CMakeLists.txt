set(cuda_hints ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
find_path(CUDA_HEADERS cuda.h HINTS ${cuda_hints} PATH_SUFFIXES include)
find_path(NCCL_HEADERS nccl.h HINTS ENV NCCL_HOME ${cuda_hints} PATH_SUFFIXES include)
option(TRUN_NCCL "Build the NCCL back end if the headers are there" ON)

file(GLOB worker_sources CONFIGURE_DEPENDS core/*.cpp cpu/*.cpp loader/*.cpp pool/*.cpp)
add_library(worker_core OBJECT ${worker_sources})
# Without traps, the compiler may turn the kernels' choices into vector code.
set_source_files_properties(cpu/arithmetic.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
add_library(worker_without_gpu OBJECT nccl/absent.cpp)

file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.cpp)
list(FILTER bench_sources EXCLUDE REGEX "/gpu_main.cpp$")
add_library(bench STATIC ${bench_sources})
target_link_libraries(bench PUBLIC transport)
add_executable(trun-bench-nccl bench/gpu_main.cpp)

if(TRUN_NCCL AND CUDA_HEADERS AND NCCL_HEADERS)
  file(GLOB loaded_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/gpu/loaded/*.cpp)
  add_library(worker_gpu OBJECT nccl/nccl_device.cpp)
  add_library(gpu_loaded STATIC ${loaded_sources})
  target_include_directories(gpu_loaded SYSTEM PUBLIC ${CUDA_HEADERS} ${NCCL_HEADERS})
  target_compile_definitions(gpu_loaded PUBLIC TRUN_WITH_NCCL=1)
  target_link_libraries(gpu_loaded PUBLIC transport ${CMAKE_DL_LIBS})
  target_link_libraries(worker_gpu PUBLIC gpu_loaded)
  target_link_libraries(trun-bench-nccl PRIVATE gpu_loaded)
  set(device worker_gpu)
  set(archives gpu_loaded transport)
else()
  message(WARNING "Building without the NCCL back end: it needs cuda.h and nccl.h (set CUDA_HOME "
                  "and NCCL_HOME). Launching jobs on GPUs needs neither.")
  set(device worker_without_gpu)
  set(archives transport)
endif()

add_library(trun_shared SHARED)
set_target_properties(trun_shared PROPERTIES OUTPUT_NAME trun EXPORT_NAME trun SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_link_libraries(trun_shared PRIVATE worker_core ${device} ${archives})
target_include_directories(trun_shared INTERFACE $<INSTALL_INTERFACE:include>
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_options(trun_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:-z,nodelete)

set_target_properties(trun-bench-nccl PROPERTIES SKIP_BUILD_RPATH ON)
target_link_libraries(trun-bench-nccl PRIVATE bench trun_shared)
if(NOT TRUN_SANITIZE)
  # These two are unpacked on hosts whose libstdc++ may be older, or missing.
  foreach(target trun_shared trun-bench-nccl)
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc)
  endforeach()
endif()

# One object in which only the C ABI is global, so that no name can clash with a user's.
set(archive_files ${archives})
list(TRANSFORM archive_files REPLACE ".+" "$<TARGET_FILE:\\0>")
set(objects $<TARGET_OBJECTS:worker_core> $<TARGET_OBJECTS:${device}>)
add_custom_command(
  OUTPUT ${PROJECT_BINARY_DIR}/lib/libtrun.a
  COMMAND ${CMAKE_LINKER} -r --force-group-allocation -o libtrun.o ${objects} ${archive_files}
  # objcopy hides no GNU_UNIQUE symbol, such as an inline variable, until it has been made weak.
  COMMAND ${CMAKE_OBJCOPY} --wildcard -W _ZZ* -W _ZN3fmt* -W _ZN4trun* -W _ZSt19piecewise_construct
          libtrun.o
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=trun_* libtrun.o
  COMMAND ${CMAKE_AR} rcs ${PROJECT_BINARY_DIR}/lib/libtrun.a libtrun.o
  DEPENDS ${objects} ${archives}
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(trun_static ALL DEPENDS ${PROJECT_BINARY_DIR}/lib/libtrun.a)
