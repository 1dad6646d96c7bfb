add_library(broker_api STATIC
  bus_service.cc
  call.cc
  grpc_server.cc
  health_service.cc
  keyring.cc
  link_service.cc)
target_link_libraries(broker_api PUBLIC broker_bus health_proto ${GRPC_REFLECTION} OpenSSL::Crypto)
