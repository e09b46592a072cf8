# CPack runs this on what it has staged. Debian keeps manual pages compressed, and man follows a link either way.
file(GLOB pages ${CPACK_TEMPORARY_DIRECTORY}/usr/share/man/man?/*.?)
if(pages)
    execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)
endif()
