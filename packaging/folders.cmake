# add_folder(FOLDER [OBJECTS] [USES target...] [EXCEPT file...] [LAUNCHER_ONLY file...])
#
# Makes a library of the sources that lie directly in FOLDER, named like transport_io. USES lists
# all that its code may call; tests/CMakeLists.txt links each library with only those.
#
# Sources are compiled in batches, because most of the time goes to the headers that they share.
# So names in anonymous namespaces must be unique within a folder.
#
# EXCEPT names files that belong to another target. LAUNCHER_ONLY names files that need Asio,
# OpenSSL or the binary's carried files. Each is an object of its own, which libtrun never links.
function(add_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 the "OBJECTS" "" "USES;EXCEPT;LAUNCHER_ONLY")
  string(REPLACE "/" "_" name ${folder})
  set(path ${PROJECT_SOURCE_DIR}/${folder})
  list(TRANSFORM the_EXCEPT PREPEND ${path}/)
  list(TRANSFORM the_LAUNCHER_ONLY PREPEND ${path}/)
  file(GLOB sources CONFIGURE_DEPENDS ${path}/*.cpp)
  list(REMOVE_ITEM sources ${the_EXCEPT})
  if(TRUN_WORKER_ONLY)
    list(REMOVE_ITEM sources ${the_LAUNCHER_ONLY})
  endif()
  set_source_files_properties(${the_LAUNCHER_ONLY} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

  if(the_OBJECTS)
    add_library(${name} OBJECT ${sources})
  else()
    add_library(${name} STATIC ${sources})
    set_property(GLOBAL APPEND PROPERTY TRUN_LAYERS ${name})
  endif()
  target_link_libraries(${name} PUBLIC ${the_USES})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${TRUN_BATCH_SOURCES} UNITY_BUILD_BATCH_SIZE 12)
endfunction()
