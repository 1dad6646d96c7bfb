add_library(broker_storage STATIC disconnect.cc storage.cc stored_lockouts.cc)
target_link_libraries(broker_storage PUBLIC broker_inbox)
