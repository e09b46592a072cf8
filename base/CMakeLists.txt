railhead_module(base)
