#include "broker/services/health_service.h"

#include <algorithm>

#include "grpc/health/v1/health.pb.h"

namespace belfry {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

HealthCheckResponse Health(const Api& api, const std::string& service) {
  const auto named = [&](const auto& entry) {
    return entry.second.descriptor->service()->full_name() == service;
  };
  HealthCheckResponse response;
  if (!service.empty() && std::ranges::none_of(api.methods(), named)) {
    response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  } else {
    response.set_status(api.Readiness().ok() ? HealthCheckResponse::SERVING
                                             : HealthCheckResponse::NOT_SERVING);
  }
  return response;
}

// Writes the status whenever it is not the one `told` last.
void Watch(const Api& api, Loop& loop, const std::string& service,
           const std::shared_ptr<Call>& call, HealthCheckResponse::ServingStatus told) {
  if (call->ended()) return;
  const HealthCheckResponse response = Health(api, service);
  const auto look_again = [&api, &loop, service, call, status = response.status()](bool ok) {
    if (!ok) return;
    loop.After(std::chrono::milliseconds(200),
               [&api, &loop, service, call, status] { Watch(api, loop, service, call, status); });
  };
  if (response.status() == told) return look_again(true);
  call->Write(response.SerializeAsString(), look_again);
}

}  // namespace

void AddHealthService(Api& api, Loop& loop) {
  api.AddUnary<HealthCheckRequest, HealthCheckResponse>(
      "grpc.health.v1.Health.Check", nullptr, [&api](const auto& call) {
        const HealthCheckResponse response = Health(api, call.request().service());
        if (response.status() != HealthCheckResponse::SERVICE_UNKNOWN) return call.Answer(response);
        call.Answer(absl::NotFoundError("service: the broker has no such service"));
      });
  api.AddServerStream<HealthCheckRequest>(
      "grpc.health.v1.Health.Watch", nullptr, [&api, &loop](const auto& request, const auto& call) {
        Watch(api, loop, request.service(), call, HealthCheckResponse::UNKNOWN);
      });
}

}  // namespace belfry
