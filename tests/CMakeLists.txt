find_path(DOCTEST_FOLDER doctest/doctest.h)
if(NOT DOCTEST_FOLDER)
  message(STATUS "doctest is missing, so the unit tests cannot be built")
  return()
endif()

# Not part of `all`: someone who only wants the binary should not wait for it.
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests EXCLUDE_FROM_ALL ${unit_sources})
target_include_directories(unit_tests SYSTEM PRIVATE ${DOCTEST_FOLDER})
target_compile_definitions(unit_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE orchestrator ssh_libraries)
