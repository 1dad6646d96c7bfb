add_library(broker_api STATIC
  access_service.cc
  call.cc
  grpc_server.cc
  health_service.cc
  http_api.cc
  hub_calls.cc
  keyring.cc
  link_service.cc
  publish_calls.cc
  watch_call.cc)
target_link_libraries(broker_api PUBLIC broker_bus health_proto ${GRPC_REFLECTION})
