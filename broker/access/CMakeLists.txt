add_library(broker_access STATIC
  built_in_authorizer.cc
  check_queue.cc
  failure_isolator.cc
  field_reader.cc
  gates.cc
  grants.cc
  permits.cc
  remote_authorizer.cc)
target_link_libraries(broker_access PUBLIC broker_db PkgConfig::xxhash)
