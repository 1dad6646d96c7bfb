#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/base/clock.h"
#include "common/runtime/settings.h"

struct ssl_ctx_st;

namespace belfry {

class Metrics;

// What one end of TLS has in PEM files, kept up with those files. For any thread.
class Certificate {
 public:
  // The names of the settings that have the paths. `authority` may be empty.
  struct Names {
    std::string_view chain;
    std::string_view key;
    std::string_view authority;
  };

  // Each is empty if it is not set.
  struct Pem {
    std::string chain;
    std::string key;
    std::string authority;  // Who must have signed the other end's certificate.

    bool operator==(const Pem&) const = default;
  };

  struct Loaded {
    Pem pem;
    std::shared_ptr<ssl_ctx_st> server;  // Set up to accept connections.
    absl::Time expiry = absl::InfiniteFuture();
  };

  // Null if none of the settings is set, or if it has recorded a fault in `settings`.
  static std::shared_ptr<Certificate> From(Settings& settings, const Names& names);

  // Reads the files again, once a second at most. While they are unusable, as in the middle of a
  // renewal, the last good ones serve.
  std::shared_ptr<const Loaded> Current();

  // Adds its expiry, if there is a chain. `use` labels that.
  void Expose(Metrics& metrics, const std::string& use);

 private:
  absl::Status Load();

  Names names_;
  Pem paths_;
  std::mutex mutex_;
  std::shared_ptr<const Loaded> current_;
  Time checked_at_;
  absl::Status last_fault_;
};

}  // namespace belfry
