cmake_minimum_required(VERSION 3.25)
project(trun VERSION 0.1.0 LANGUAGES CXX)

set(TRUN_SANITIZE "" CACHE STRING "Sanitizers to build with; the binary is then dynamic")
option(TRUN_WERROR "Treat warnings as errors" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_FLAGS_DEBUG "-O1 -g1")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Boost, CLI11, fmt, nlohmann-json and toml++ are used as headers alone.
foreach(header boost/asio.hpp CLI/CLI.hpp fmt/core.h nlohmann/json.hpp toml++/toml.h libssh/libssh.h)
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
                    $<$<BOOL:${TRUN_WERROR}>:-Werror>)
add_compile_definitions(TRUN_VERSION="${PROJECT_VERSION}" _GLIBCXX_ASSERTIONS)
# The build id names the copy that trun uploads to a host.
add_link_options(LINKER:--gc-sections LINKER:--build-id=sha1 $<$<CONFIG:Release>:-s> -pthread)
if(TRUN_SANITIZE)
  add_compile_options(-fsanitize=${TRUN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
                      -Wno-maybe-uninitialized)
  add_link_options(-fsanitize=${TRUN_SANITIZE})
endif()

include(packaging/libssh.cmake)

# One library for each top-level folder, holding every source under it.
function(add_folder_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/(static_link|gpu/loaded/.*).cpp$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

add_folder_library(transport)
add_folder_library(gpu transport)
add_folder_library(orchestrator gpu transport)
add_subdirectory(worker)

file(GLOB command_sources CONFIGURE_DEPENDS cmd/*.cpp)
add_executable(trun ${command_sources})
target_link_libraries(trun PRIVATE orchestrator bench worker_core worker_without_gpu ssh_libraries)

set(carried runtime/lib/libtrun.so.1 ${PROJECT_BINARY_DIR}/lib/libtrun.so.1
            runtime/trun-bench-nccl ${PROJECT_BINARY_DIR}/worker/trun-bench-nccl)
macro(carry_folder folder as)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/${folder} ${folder}/*)
  list(FILTER names EXCLUDE REGEX "__pycache__")
  foreach(name ${names})
    list(APPEND carried ${as}/${name} ${PROJECT_SOURCE_DIR}/${folder}/${name})
  endforeach()
endmacro()
carry_folder(worker/python runtime/lib)
carry_folder(worker/include include)
carry_folder(templates templates)
include(packaging/carry.cmake)
carry_files(trun ${carried})

include(packaging/install.cmake)
add_subdirectory(tests)
