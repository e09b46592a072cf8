# What `cmake --install` lays down. The package files find the rest from where they lie, so the prefix may be
# chosen at install time, and moved afterwards.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/railhead)
list(JOIN required_modules " " requires)

set_target_properties(railhead_command PROPERTIES EXPORT_NAME command)
install(TARGETS railhead_command EXPORT shared)
install(FILES include/railhead.h TYPE INCLUDE)
install(TARGETS railhead EXPORT shared)
install(TARGETS railhead_static EXPORT static)
foreach(kind shared static)
    install(EXPORT ${kind} NAMESPACE railhead:: FILE railhead-${kind}.cmake DESTINATION ${package_folder})
endforeach()

configure_file(cmake/railhead-config.cmake.in package/railhead-config.cmake @ONLY)
write_basic_package_version_file(package/railhead-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/railhead-config.cmake
              ${PROJECT_BINARY_DIR}/package/railhead-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/railhead.pc.in package/railhead.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/railhead.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
