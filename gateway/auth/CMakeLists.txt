add_library(gateway_auth STATIC
  authenticator.cc
  dpop.cc
  jws.cc
  key_cache.cc
  origins.cc
  token_rules.cc)
target_link_libraries(gateway_auth PUBLIC belfry_common PRIVATE PkgConfig::jose)
