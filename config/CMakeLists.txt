railhead_module(config USES base LIBRARIES PkgConfig::libyaml)
