add_library(gateway_session STATIC
  connection.cc
  frame_bounds.cc
  json_grammar.cc
  message_reader.cc
  metrics.cc
  pending_message.cc
  requests.cc
  rpc.cc
  session.cc
  subscriptions.cc
  transport.cc
  user_backlogs.cc
  websocket.cc
  worker.cc)
target_link_libraries(gateway_session PUBLIC gateway_fanout gateway_link)
