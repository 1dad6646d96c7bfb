#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/runtime/settings.h"

namespace belfry {

// One entry of NATS_URL.
struct NatsServer {
  std::string address;  // The URL without its credentials, so that it may be logged.
  std::string host;
  uint16_t port = 0;
  bool tls = false;
  std::string user;  // A user without a password is a token.
  std::string password;
};

struct NatsOptions {
  // Reads the NATS_ settings. There are no servers if NATS_URL is not set.
  static NatsOptions From(Settings& settings);

  std::vector<NatsServer> servers;
  // These files are read again for each connection. A path is empty if its setting is not set.
  std::string creds_file;
  std::string ca_file;
  std::string cert_file;
  std::string key_file;
};

// The contents of a NATS_CREDS_FILE.
struct NatsCreds {
  static absl::StatusOr<NatsCreds> Read(const std::string& path);

  std::string jwt;
  std::string seed;
};

}  // namespace belfry
