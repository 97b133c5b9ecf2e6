find_path(DOCTEST_FOLDER doctest/doctest.h)
if(NOT DOCTEST_FOLDER)
  message(STATUS "doctest is missing, so the unit tests cannot be built")
  return()
endif()

# Not part of `all`: someone who only wants the binary should not wait for it.
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp sim/*_test.cpp)
add_library(simulator OBJECT EXCLUDE_FROM_ALL sim/faults.cpp sim/network.cpp sim/simulated_agent.cpp
            sim/simulated_disk.cpp sim/simulated_keeper.cpp sim/simulated_ranks.cpp sim/simulator.cpp)
add_library(nothing_carried OBJECT EXCLUDE_FROM_ALL layers/nothing_carried.cpp)
add_executable(sim_scale EXCLUDE_FROM_ALL sim/scale.cpp)
target_link_libraries(sim_scale PRIVATE simulator orchestrator_job orchestrator_agent)

add_executable(unit_tests EXCLUDE_FROM_ALL ${unit_sources})
target_include_directories(unit_tests SYSTEM PRIVATE ${DOCTEST_FOLDER})
target_compile_definitions(unit_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE simulator orchestrator_succession orchestrator_agent orchestrator_check orchestrator_record
                      ${worker_objects} worker_without_gpu nothing_carried rapidcheck)

set_target_properties(unit_tests simulator PROPERTIES UNITY_BUILD ${TRUN_BATCH_SOURCES})
# The first holds doctest's implementation, and RapidCheck is slow to compile.
set_source_files_properties(unit/main.cpp unit/properties_test.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# This one plays thousands of seeds.
set_source_files_properties(sim/succession_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS -O2)
add_custom_target(test_programs DEPENDS unit_tests)

# Each folder's whole library is linked with only the folders that it may use, so that a call
# against the layers fails the build. Code that calls the worker library gets all of that.
add_library(empty_program OBJECT EXCLUDE_FROM_ALL layers/empty_program.cpp)
get_property(layers GLOBAL PROPERTY TRUN_LAYERS)
foreach(layer ${layers})
  add_executable(links_${layer} EXCLUDE_FROM_ALL)
  target_link_libraries(links_${layer} PRIVATE empty_program nothing_carried
                        "$<LINK_LIBRARY:WHOLE_ARCHIVE,${layer}>" ssh_libraries)
  target_link_options(links_${layer} PRIVATE LINKER:--no-gc-sections)
  if(layer MATCHES "^worker_")
    target_link_libraries(links_${layer} PRIVATE ${worker_objects} worker_without_gpu)
  endif()
  add_dependencies(test_programs links_${layer})
endforeach()

if(TARGET gpu_loaded)
  foreach(name cuda nccl)
    add_library(stand_in_${name} SHARED EXCLUDE_FROM_ALL stand_ins/${name}.cpp)
    set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${name} SKIP_BUILD_RPATH ON)
    target_include_directories(stand_in_${name} SYSTEM PRIVATE ${CUDA_HEADERS} ${NCCL_HEADERS})
    add_dependencies(test_programs stand_in_${name})
  endforeach()
  set_target_properties(stand_in_cuda PROPERTIES SOVERSION 1)
  set_target_properties(stand_in_nccl PROPERTIES SOVERSION 2)
  target_link_libraries(stand_in_nccl PRIVATE stand_in_cuda)

  add_executable(beside_nccl EXCLUDE_FROM_ALL gpu/beside_nccl.cpp)
  set_target_properties(beside_nccl PROPERTIES SKIP_BUILD_RPATH ON)
  target_link_libraries(beside_nccl PRIVATE gpu_loaded trun_shared)
  if(NOT TRUN_SANITIZE)
    target_link_options(beside_nccl PRIVATE -static-libstdc++ -static-libgcc)
  endif()
  add_dependencies(test_programs beside_nccl)
endif()
