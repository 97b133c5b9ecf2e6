# What `cmake --install` lays out beside the binary: both libraries, the headers, and the files by which
# find_package(trun) and pkg-config find them wherever the prefix is moved.
include(CMakePackageConfigHelpers)

install(TARGETS trun_shared EXPORT trun LIBRARY DESTINATION lib)
install(FILES ${PROJECT_BINARY_DIR}/lib/libtrun.a DESTINATION lib)
install(DIRECTORY worker/include/trun DESTINATION include)

install(EXPORT trun NAMESPACE trun:: FILE trunTargets.cmake DESTINATION lib/cmake/trun)
write_basic_package_version_file(trunConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES packaging/trunConfig.cmake ${PROJECT_BINARY_DIR}/trunConfigVersion.cmake
        DESTINATION lib/cmake/trun)

configure_file(packaging/trun.pc.in trun.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/trun.pc DESTINATION lib/pkgconfig)
