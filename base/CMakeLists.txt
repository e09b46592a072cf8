railhead_module(base LIBRARIES PkgConfig::libssl PkgConfig::libcrypto)
