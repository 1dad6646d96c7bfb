#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "broker/cluster/transport/nats.h"

namespace belfry {

// Does TLS on behalf of nats.c, which before 3.11 waits for ever in a handshake that stalls, and
// reads and writes one SSL from two threads. The library cannot be handed a socket, so it connects
// to a loopback port, which takes one connection and carries it to the server on one thread.
class NatsTunnel {
 public:
  // Null if neither side wants TLS. PermissionDenied if trying again would not help.
  static absl::StatusOr<std::unique_ptr<NatsTunnel>> Open(const NatsOptions& options,
                                                          const NatsOptions::Server& server);
  ~NatsTunnel();

  // Where the library is to connect.
  std::string url() const;
  // The library's CONNECT must contain this, so that no other program on the host can borrow the
  // broker's certificate.
  const std::string& key() const;

 private:
  class Impl;

  NatsTunnel();

  std::unique_ptr<Impl> impl_;
};

}  // namespace belfry
