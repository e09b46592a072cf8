# CPack runs this on what it has staged, to make it what Debian expects.
set(root ${CPACK_TEMPORARY_DIRECTORY})

set(changelog ${root}/usr/share/doc/railhead/changelog)
set(ENV{LC_ALL} C)
string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${changelog} "railhead (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * See CHANGELOG.md in this folder.

 -- ${CPACK_PACKAGE_CONTACT}  ${now}
")

# man follows a link to a page whether or not the page is compressed.
file(GLOB pages ${root}/usr/share/man/man?/*.?)
execute_process(COMMAND gzip -9n ${changelog} ${pages} COMMAND_ERROR_IS_FATAL ANY)
file(CHMOD ${changelog}.gz PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)

# Only libfabric loads the provider, so whoever uses it has libfabric already. This tells dpkg-shlibdeps to add no
# dependency for it. CPack removes the folder afterwards.
file(WRITE ${root}/debian/shlibs.local "libfabric 1\n")
