add_library(gateway_link STATIC link.cc scout.cc)
target_link_libraries(gateway_link PUBLIC belfry_common)
