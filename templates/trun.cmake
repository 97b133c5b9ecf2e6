# Defines trun::trun: an installed trun's library, or else the copy in this folder.
# Under trun, each host gets the launcher's library, so only your program has to travel.
find_package(trun QUIET)
if(NOT TARGET trun::trun)
  add_library(trun::trun SHARED IMPORTED)
  set_target_properties(trun::trun PROPERTIES
    IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/libtrun.so.1"
    INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}/include")
endif()
