#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/clock.h"

namespace belfry {

// Whether `text` is an http:// or https:// URL with a host.
bool IsHttpUrl(std::string_view text);

// Blocking calls over HTTP or HTTPS, on a connection that is kept. A tool for a ThreadPool.
class HttpClient {
 public:
  struct Request {
    std::string url;
    std::vector<std::string> headers;  // As in "Accept: application/json".
    std::string body;                  // If there is one, the method is POST.
    Duration timeout;
    bool obey_proxy_variables = false;
  };

  explicit HttpClient(std::stop_token stop);

  // The body of a 200, of 1 MiB at most. Anything else, a redirect too, is Unavailable.
  absl::StatusOr<std::string> Fetch(const Request& request);

 private:
  std::stop_token stop_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace belfry
