railhead_module(oob USES base config proto LIBRARIES PkgConfig::libevent PkgConfig::libcrypto)
