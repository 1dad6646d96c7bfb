#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "broker/cluster/transport/nats_options.h"

namespace belfry {

// Does TLS on behalf of nats.c, which before 3.11 waits for ever in a handshake that stalls, and
// reads and writes one SSL from two threads. The library cannot be handed a socket, so it connects
// to a loopback port, which takes one connection and carries it to the server on one thread.
class NatsTunnel {
 public:
  // Returns null if neither side wants TLS. Fails with PermissionDenied if trying again would not
  // help.
  static absl::StatusOr<std::unique_ptr<NatsTunnel>> Open(const NatsOptions& options,
                                                          const NatsServer& server);
  ~NatsTunnel();

  // The address that nats.c is to connect to.
  std::string url() const;
  // The library's CONNECT must contain this, so that no other program on the host can borrow the
  // broker's certificate.
  const std::string& key() const;

 private:
  class TlsRelay;

  NatsTunnel();

  std::unique_ptr<TlsRelay> relay_;
};

}  // namespace belfry
