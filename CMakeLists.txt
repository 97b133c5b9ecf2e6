cmake_minimum_required(VERSION 3.25)
project(trun VERSION 0.2.0 LANGUAGES CXX)

set(TRUN_SANITIZE "" CACHE STRING "Sanitizers to build with; the binary is then dynamic")
option(TRUN_WORKER_ONLY "Build only the worker library and the NCCL benchmark" OFF)
option(TRUN_BATCH_SOURCES "Compile several sources at once, which halves a full build" ON)
set(TRUN_WORKER_BUILD "" CACHE PATH "Another build, from which the binary takes those two")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_FLAGS_DEBUG "-Og -g1")

find_program(CCACHE ccache)
if(CCACHE)
  # With relative paths, every copy of the tree shares one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

# Boost, CLI11, fmt, nlohmann-json and toml++ are used as headers alone.
set(headers fmt/core.h)
if(NOT TRUN_WORKER_ONLY)
  list(APPEND headers boost/process/v2.hpp CLI/CLI.hpp nlohmann/json.hpp toml++/toml.h
       libssh/libssh.h)
endif()
foreach(header ${headers})
  string(MAKE_C_IDENTIFIER "folder_of_${header}" folder)
  find_path(${folder} ${header})
  if(NOT ${folder})
    message(FATAL_ERROR "${header} is missing; packaging/setup.sh installs what the build needs")
  endif()
  include_directories(SYSTEM ${${folder}})
endforeach()

include_directories(${PROJECT_SOURCE_DIR})
# GCC 12 reports overlapping copies inside std::string that cannot happen, and takes the sources of
# a batch for headers, in which private types would be suspect.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-restrict -Wno-subobject-linkage
                    -ffunction-sections -fdata-sections -fvisibility=hidden
                    # A later compiler's new warnings should not stop a user's build.
                    $<$<VERSION_LESS:${CMAKE_CXX_COMPILER_VERSION},13>:-Werror>)
add_compile_definitions(TRUN_VERSION="${PROJECT_VERSION}" _GLIBCXX_ASSERTIONS)
# The build id names the copy that trun uploads to a host.
add_link_options(LINKER:--gc-sections LINKER:--build-id=sha1 $<$<CONFIG:Release>:-s> -pthread)
if(TRUN_SANITIZE)
  add_compile_options(-fsanitize=${TRUN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
                      -Wno-maybe-uninitialized -Wno-tsan)
  add_link_options(-fsanitize=${TRUN_SANITIZE})
endif()

include(packaging/folders.cmake)
add_folder(base LAUNCHER_ONLY carried_files.cpp digest.cpp)
add_folder(transport/io USES base
           LAUNCHER_ONLY background_thread.cpp child_processes.cpp command_stream.cpp
                         descriptor_stream.cpp event_loop.cpp loop_listener.cpp)
add_folder(transport/protocol USES transport_io LAUNCHER_ONLY channel.cpp authenticating_listener.cpp)
add_folder(gpu USES transport_protocol)
add_subdirectory(worker)
if(NOT SKBUILD) # pip is building a wheel.
  include(packaging/install.cmake)
endif()
if(TRUN_WORKER_ONLY)
  return()
endif()

include(packaging/libssh.cmake)
include(packaging/pmix.cmake)
add_folder(transport/protocol/agent USES transport_protocol)
add_folder(transport/connect/ssh USES transport_io ssh_libraries)
add_folder(transport/connect USES transport_connect_ssh EXCEPT static_link.cpp)
add_subdirectory(orchestrator)
add_folder(cmd OBJECTS USES orchestrator_agent orchestrator_check orchestrator_pull orchestrator_report
           orchestrator_task_files orchestrator_agent_pmix worker_bench worker_pool_command_tasks)

add_executable(trun)
target_link_libraries(trun PRIVATE cmd ${worker_objects} worker_without_gpu)
# The binary is uploaded to every host, and no speed depends on the code of these folders.
foreach(folder cmd orchestrator_agent orchestrator_agent_checkpoints orchestrator_agent_inspect
        orchestrator_agent_pmix orchestrator_agent_staging orchestrator_check orchestrator_client
        orchestrator_head orchestrator_hosts orchestrator_pull orchestrator_report
        orchestrator_job_checkpoints orchestrator_job_torch orchestrator_record
        orchestrator_succession orchestrator_task_files)
  target_compile_options(${folder} PRIVATE $<$<CONFIG:Release>:-Os>)
endforeach()
if(TRUN_SANITIZE)
  target_sources(trun PRIVATE tests/sanitizers/fork.cpp tests/sanitizers/options.cpp)
endif()
if(TRUN_SANITIZE STREQUAL "thread")
  foreach(target trun trun_shared trun-bench-nccl)
    target_sources(${target} PRIVATE tests/sanitizers/clone.cpp)
  endforeach()
endif()
include(packaging/carry.cmake)

if(SKBUILD)
  install(TARGETS trun DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install(FILES ${worker_build}/lib/libtrun.so.1 DESTINATION trun)
else()
  install(TARGETS trun)
endif()
add_subdirectory(tests)
