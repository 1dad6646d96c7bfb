#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/clock.h"

namespace belfry {

// Returns whether `text` is an http:// or https:// URL with a host.
bool IsHttpUrl(std::string_view text);
bool IsHttpsUrl(std::string_view text);

// A blocking HTTP and HTTPS client, which keeps its connections open between requests. It is not
// thread-safe, so give each thread its own, as ThreadPool<HttpClient> does.
class HttpClient {
 public:
  struct Request {
    std::string url;
    std::vector<std::string> headers;  // Whole lines, as in "Accept: application/json".
    std::string body;                  // Any bytes. The method is POST with a body, else GET.
    Duration timeout;
    bool obey_proxy_variables = false;  // Whether https_proxy and its like apply.
  };

  struct Response {
    int status = 0;
    std::string body;
  };

  // A request that is under way is aborted when a stop is requested through `stop`.
  explicit HttpClient(std::stop_token stop);

  // Returns the server's response, whatever its status. Redirects are not followed. Fails with
  // Unavailable if no whole response arrives in time, or if its body exceeds 1 MiB.
  absl::StatusOr<Response> Send(const Request& request);

  // Returns the body of a response with the status 200. Any other outcome is Unavailable.
  absl::StatusOr<std::string> Fetch(const Request& request);

 private:
  std::stop_token stop_;
  std::unique_ptr<void, void (*)(void*)> curl_;  // libcurl's handle has no type of its own.
};

}  // namespace belfry
