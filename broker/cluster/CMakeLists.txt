add_library(broker_cluster STATIC
  cluster.cc
  cluster_member.cc
  interests.cc
  mesh.cc
  nats.cc
  nats_tunnel.cc
  peer_calls.cc
  removal_log.cc)
target_link_libraries(broker_cluster PUBLIC broker_bus PRIVATE PkgConfig::nats Boost::url)
