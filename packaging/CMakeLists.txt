# Besides the code, a release has manual pages, completion, and the Debian package that `cpack` makes.
install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME railhead)
install(FILES ../README.md ../CHANGELOG.md TYPE DOC)
install(DIRECTORY ../docs ../examples kubernetes TYPE DOC PATTERN CMakeLists.txt EXCLUDE)
# The manual links to these, so they lie beside it as they do in the source.
foreach(file base/tls/traffic_key.c bench/README.md include/railhead.h proto/control.proto)
    cmake_path(GET file PARENT_PATH folder)
    install(FILES ../${file} DESTINATION ${CMAKE_INSTALL_DOCDIR}/${folder})
endforeach()

# The pages come partly from the command itself, which a cross build cannot run.
find_program(RAILHEAD_HELP2MAN help2man)
find_program(RAILHEAD_LOWDOWN lowdown)
if(CMAKE_CROSSCOMPILING OR NOT RAILHEAD_HELP2MAN OR NOT RAILHEAD_LOWDOWN)
    message(STATUS "The manual pages are left out: they need help2man, lowdown and a native build")
else()
    set(pages ${PROJECT_BINARY_DIR}/man)
    add_custom_command(OUTPUT ${pages}/man1/railhead.1
                       COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/manual.sh $<TARGET_FILE:railhead_command> ${pages}
                       DEPENDS railhead_command manual.sh ../include/railhead.h ../docs/settings.md
                       COMMENT "Generating the manual pages" VERBATIM)
    add_custom_target(railhead_manual ALL DEPENDS ${pages}/man1/railhead.1)
    install(DIRECTORY ${pages}/ TYPE MAN)
endif()

set(CPACK_GENERATOR DEB)
# Debian wants an address, which only whoever makes the package can give. These are the variables of Debian's own tools.
set(CPACK_PACKAGE_CONTACT "The Railhead maintainers")
if(NOT "$ENV{DEBFULLNAME}" STREQUAL "" AND NOT "$ENV{DEBEMAIL}" STREQUAL "")
    set(CPACK_PACKAGE_CONTACT "$ENV{DEBFULLNAME} <$ENV{DEBEMAIL}>")
endif()
set(CPACK_PACKAGE_DESCRIPTION "Railhead is a C library with tagged messages, puts, gets, atomics and
collectives over TCP, shared memory and RDMA (InfiniBand and RoCE). Its command
starts, checks and watches jobs, and its libfabric provider runs unmodified MPI
programs. This package also has the header and the manual.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# pkg-config wants these for any program, since railhead.pc names them for the static library.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libevent-dev, libprotobuf-c-dev, libssl-dev, libyaml-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ibverbs-providers, libfabric1 (>= 1.17), libpmix2, openssh-client")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
# This makes the systemd unit name the command where it will be, and not where it was staged.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/StageForDebian.cmake)
include(CPack)
