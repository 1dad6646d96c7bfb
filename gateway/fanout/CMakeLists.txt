add_library(gateway_fanout STATIC fanout.cc frames.cc mailbox.cc merger.cc)
target_link_libraries(gateway_fanout PUBLIC belfry_common)
