add_library(broker_inbox STATIC
  inbox.cc
  notice.cc
  notification_id.cc
  notifier.cc
  outbox.cc
  retention.cc
  store.cc)
target_link_libraries(broker_inbox PUBLIC broker_bus)
