add_library(broker_bus STATIC
  downlinks.cc
  hub.cc
  intake.cc
  message_json.cc
  publisher.cc
  registry.cc
  tickets.cc)
target_link_libraries(broker_bus PUBLIC broker_access)
