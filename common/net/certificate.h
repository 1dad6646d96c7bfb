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

// The certificate chain, private key and trusted authority of one end of a TLS connection. They are
// read from PEM files, and read again when the files change. Thread-safe.
class Certificate {
 public:
  // The names of the settings that hold the files' paths. `authority` may be empty.
  struct Names {
    std::string_view chain;
    std::string_view key;
    std::string_view authority;
  };

  // The contents of the files. A member is empty if its setting is unset.
  struct Pem {
    std::string chain;
    std::string key;
    // The authority that must have signed the other end's certificate.
    std::string authority;

    bool operator==(const Pem&) const = default;
  };

  struct Loaded {
    Pem pem;
    // An OpenSSL context that is set up to accept connections.
    std::shared_ptr<ssl_ctx_st> server;
    absl::Time expiry = absl::InfiniteFuture();
  };

  // Loads the files that the settings name. Returns null if none of the settings is set, or if
  // there is a fault, which is then recorded in `settings`.
  static std::shared_ptr<Certificate> From(Settings& settings, const Names& names);

  // Returns the current contents, rereading the files at most once a second. While the files are
  // unusable, as in the middle of a renewal, it returns the last good contents.
  std::shared_ptr<const Loaded> Current();

  // Exports the certificate's expiry time as a metric with the label `use`, if there is a chain.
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
