railhead_tests(USES railhead_runtime)
railhead_cases(HEAVY mpi.sh nesting.sh slurm.sh)

# starting_program(NAME SOURCE [LIBRARY...]) makes starting_NAME of ranks/SOURCE.c.
function(starting_program name source)
    add_executable(starting_${name} ranks/${source}.c)
    target_include_directories(starting_${name} PRIVATE ../field/ranks)
    target_link_libraries(starting_${name} PRIVATE field_rank ${ARGN})
endfunction()

starting_program(aborter aborter)
starting_program(threads threads)
starting_program(whereabouts whereabouts)
foreach(mpi mpich ompi)
    pkg_check_modules(${mpi} QUIET IMPORTED_TARGET ${mpi})
    if(${mpi}_FOUND)
        starting_program(beside_${mpi} beside_mpi PkgConfig::${mpi})
    endif()
endforeach()
