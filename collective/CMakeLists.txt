railhead_module(collective USES proto)

# The reductions are plain loops, which these options let the compiler turn into vector instructions at any level of
# optimisation. Neither changes a result.
set_source_files_properties(reduction/reduction.c PROPERTIES COMPILE_OPTIONS
                            "-fopenmp-simd;-fno-trapping-math;$<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>")
