railhead_module(base LIBRARIES PkgConfig::libssl PkgConfig::libcrypto)

# musl and older releases of glibc lack these.
include(CheckSymbolExists)
set(CMAKE_REQUIRED_DEFINITIONS -D_GNU_SOURCE)
set(CMAKE_REQUIRED_LIBRARIES Threads::Threads)
check_symbol_exists(strerrordesc_np string.h RAILHEAD_HAS_STRERRORDESC_NP)
check_symbol_exists(sem_clockwait semaphore.h RAILHEAD_HAS_SEM_CLOCKWAIT)
target_compile_definitions(railhead_base PRIVATE $<$<BOOL:${RAILHEAD_HAS_STRERRORDESC_NP}>:HAVE_STRERRORDESC_NP>
                           $<$<BOOL:${RAILHEAD_HAS_SEM_CLOCKWAIT}>:HAVE_SEM_CLOCKWAIT>)

# Only the header: libibverbs is loaded by a process that has a use for it.
option(RAILHEAD_VERBS "Offer InfiniBand and RoCE, if the headers of libibverbs are found" ON)
if(RAILHEAD_VERBS)
    pkg_check_modules(verbs libibverbs>=1.11)
endif()
railhead_verbs_sources(base verbs)
