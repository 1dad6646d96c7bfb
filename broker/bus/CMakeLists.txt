add_library(broker_bus STATIC
  body.cc
  command_queue.cc
  downlinks.cc
  draft.cc
  entrance.cc
  evictor.cc
  group.cc
  hub.cc
  intake.cc
  listing.cc
  lockouts.cc
  membership.cc
  message_json.cc
  namespaces_file.cc
  proofs.cc
  publisher.cc
  queries.cc
  receipts.cc
  refresher.cc
  registry.cc
  remote_members.cc
  removals.cc
  stored_sign_ins.cc
  tickets.cc
  user_shares.cc
  watchers.cc)
target_link_libraries(broker_bus PUBLIC broker_access)
