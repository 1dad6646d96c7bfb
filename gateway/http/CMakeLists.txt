add_library(gateway_http STATIC
  bus_routes.cc
  inbox_routes.cc
  list_query.cc
  overload.cc
  request.cc
  routes.cc
  unsent_bytes.cc)
target_link_libraries(gateway_http PUBLIC gateway_auth gateway_session PRIVATE gateway_web)
