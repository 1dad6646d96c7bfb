add_library(gateway_auth STATIC token_verifier.cc)
target_link_libraries(gateway_auth PUBLIC belfry_common PRIVATE PkgConfig::jose)
