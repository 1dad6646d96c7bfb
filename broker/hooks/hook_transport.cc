#include "broker/hooks/hook_transport.h"

#include <grpcpp/create_channel.h>
#include <boost/url/grammar/ci_string.hpp>
#include <boost/url/parse.hpp>
#include <utility>

namespace belfry {
namespace {

bool IsGrpc(const boost::urls::url_view& url) {
  using boost::urls::grammar::ci_is_equal;
  return ci_is_equal(url.scheme(), "grpc") || ci_is_equal(url.scheme(), "grpcs");
}

}  // namespace

absl::Status CheckHookUrl(const std::string& url) {
  const auto parsed = boost::urls::parse_uri(url);
  if (IsHttpUrl(url) ||
      (parsed && IsGrpc(*parsed) && parsed->has_port() && parsed->segments().empty())) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "must be grpc://host:port, grpcs://host:port, or an http:// or https:// URL");
}

std::unique_ptr<GrpcClient> NewGrpcHookClient(const HookSettings& settings, Loop& loop) {
  const boost::urls::url_view url(settings.url);
  if (!IsGrpc(url)) return nullptr;
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // By default, a hook that has come back could go unnoticed for two minutes.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // The address may also vanish without a reset.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 300'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  const auto channel = grpc::CreateCustomChannel(
      std::string(url.encoded_host_and_port()),
      boost::urls::grammar::ci_is_equal(url.scheme(), "grpcs") ? grpc::SslCredentials({})
                                                               : grpc::InsecureChannelCredentials(),
      arguments);
  return std::make_unique<GrpcClient>(loop, channel, settings.key);
}

HttpHookClient::HttpHookClient(const HookSettings& settings)
    : blank_{.url = settings.url,
             .headers = {"Authorization: Bearer " + settings.key, "Content-Type: application/json"},
             .timeout = kHookTimeout} {}

void HttpHookClient::Post(std::string json,
                          std::function<void(const absl::StatusOr<std::string>&)> on_response) {
  HttpClient::Request request = blank_;
  request.body = std::move(json);
  pool_.Post([request = std::move(request), on_response = std::move(on_response)](
                 HttpClient& http) { on_response(http.Fetch(request)); });
}

}  // namespace belfry
