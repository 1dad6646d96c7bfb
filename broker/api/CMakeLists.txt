add_library(broker_api STATIC
  access_service.cc
  bus_metrics.cc
  call.cc
  data_json.cc
  encoded_request.cc
  grpc_server.cc
  grpc_tls.cc
  health_service.cc
  http_api.cc
  hub_calls.cc
  inbox_relay.cc
  inbox_service.cc
  json_request.cc
  keyring.cc
  link_service.cc
  publish_calls.cc
  read_scheduler.cc
  watch_call.cc)
target_link_libraries(broker_api PUBLIC broker_storage health_proto ${GRPC_REFLECTION})
