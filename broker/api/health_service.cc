#include "broker/api/health_service.h"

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

// A broker that has begun to serve goes on until it stops, so the call then just stays open.
void Watch(const Api& api, Loop& loop, const std::string& service,
           const std::shared_ptr<Call>& call, bool told) {
  if (call->ended()) return;
  const HealthCheckResponse response = Health(api, service);
  const bool waiting = response.status() == HealthCheckResponse::NOT_SERVING;
  const auto look_again = [&api, &loop, service, call, waiting](bool ok) {
    if (!ok || !waiting) return;
    loop.After(std::chrono::milliseconds(200),
               [&api, &loop, service, call] { Watch(api, loop, service, call, /*told=*/true); });
  };
  told&& waiting ? look_again(true) : call->Write(response.SerializeAsString(), look_again);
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
        Watch(api, loop, request.service(), call, /*told=*/false);
      });
}

}  // namespace belfry
