cmake_minimum_required(VERSION 3.25)
project(trun VERSION 0.1.0 LANGUAGES CXX)

set(TRUN_SANITIZE "" CACHE STRING "Sanitizers to build with; the binary is then dynamic")
option(TRUN_WORKER_ONLY "Build only the worker library and the NCCL benchmark" OFF)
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
  list(APPEND headers boost/asio.hpp CLI/CLI.hpp nlohmann/json.hpp toml++/toml.h libssh/libssh.h)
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
# GCC 12 reports overlapping copies inside std::string that cannot happen.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-restrict -ffunction-sections
                    -fdata-sections -fvisibility=hidden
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

# One library for each top-level folder, holding every source under it but those that match `except`.
function(add_folder_library name except)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "${except}")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

if(TRUN_WORKER_ONLY)
  # A rank uses neither SSH, OpenSSL nor Asio.
  add_folder_library(transport "static_link|/ssh/|digest|event_loop|dialer|_stream|channel")
else()
  add_folder_library(transport static_link)
endif()
add_subdirectory(worker)
if(NOT SKBUILD) # pip is building a wheel.
  include(packaging/install.cmake)
endif()
if(TRUN_WORKER_ONLY)
  return()
endif()

include(packaging/libssh.cmake)
add_folder_library(gpu /loaded/ transport)
add_folder_library(orchestrator "^$" gpu transport)

file(GLOB command_sources CONFIGURE_DEPENDS cmd/*.cpp)
add_executable(trun ${command_sources})
target_link_libraries(trun PRIVATE orchestrator bench worker_core worker_without_gpu ssh_libraries)
# The binary is uploaded to every host, and this code runs once.
target_compile_options(trun PRIVATE $<$<CONFIG:Release>:-Os>)
if(TRUN_SANITIZE)
  target_sources(trun PRIVATE tests/sanitizers/options.cpp)
endif()
if(TRUN_SANITIZE STREQUAL "thread")
  target_sources(trun PRIVATE tests/sanitizers/clone.cpp)
endif()
include(packaging/carry.cmake)

if(SKBUILD)
  install(TARGETS trun DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install(FILES ${worker_build}/lib/libtrun.so.1 DESTINATION trun)
else()
  install(TARGETS trun)
endif()
add_subdirectory(tests)
