#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "broker/hooks/hook_settings.h"
#include "common/net/http_client.h"
#include "common/rpc/grpc_client.h"
#include "common/rpc/loop.h"
#include "common/runtime/thread_pool.h"

namespace belfry {

// Within the 5 s that a client's request may take.
inline constexpr std::chrono::seconds kHookTimeout{4};

// Fails unless `url` is grpc://host:port, grpcs://host:port, http://… or https://….
absl::Status CheckHookUrl(const std::string& url);

// Returns null if the URL, which must have passed that check, is for HTTP.
std::unique_ptr<GrpcClient> NewGrpcHookClient(const HookSettings& settings, Loop& loop);

// Posts JSON to a hook, from threads of its own.
class HttpHookClient {
 public:
  explicit HttpHookClient(const HookSettings& settings);

  // `on_response` runs on one of those threads.
  void Post(std::string json, std::function<void(const absl::StatusOr<std::string>&)> on_response);

 private:
  const HttpClient::Request blank_;
  ThreadPool<HttpClient> pool_{kMaxHookCalls};
};

}  // namespace belfry
