railhead_module(proto USES base LIBRARIES PkgConfig::protobuf_c)
file(GLOB schemas CONFIGURE_DEPENDS *.proto)
railhead_schemas(railhead_proto ${schemas})
