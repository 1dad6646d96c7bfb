add_library(broker_access STATIC gates.cc)
target_link_libraries(broker_access PUBLIC belfry_common)
