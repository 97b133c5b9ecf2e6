# Defines trun::trun, the shared worker library, and trun::trun_static.
include("${CMAKE_CURRENT_LIST_DIR}/trunTargets.cmake")

if(NOT TARGET trun::trun_static)
  add_library(trun::trun_static STATIC IMPORTED)
  set_target_properties(trun::trun_static PROPERTIES
    IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/../../libtrun.a"
    INTERFACE_INCLUDE_DIRECTORIES "$<TARGET_PROPERTY:trun::trun,INTERFACE_INCLUDE_DIRECTORIES>"
    INTERFACE_LINK_LIBRARIES "stdc++;m;dl;pthread")
endif()
