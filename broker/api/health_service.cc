#include "broker/api/health_service.h"

#include <algorithm>

#include "grpc/health/v1/health.pb.h"

namespace belfry {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

HealthCheckResponse Health(const Api& api, const HealthCheckRequest& request) {
  const auto named = [&](const auto& entry) {
    return entry.second.descriptor->service()->full_name() == request.service();
  };
  HealthCheckResponse response;
  response.set_status(request.service().empty() || std::ranges::any_of(api.methods(), named)
                          ? HealthCheckResponse::SERVING
                          : HealthCheckResponse::SERVICE_UNKNOWN);
  return response;
}

}  // namespace

void AddHealthService(Api& api) {
  api.AddUnary<HealthCheckRequest, HealthCheckResponse>(
      "grpc.health.v1.Health.Check", nullptr, [&api](const auto& call) {
        const HealthCheckResponse response = Health(api, call.request());
        if (response.status() != HealthCheckResponse::SERVICE_UNKNOWN) return call.Answer(response);
        call.Answer(absl::NotFoundError("service: the broker has no such service"));
      });
  // The status never changes while the broker listens, so the call just stays open.
  api.AddServerStream<HealthCheckRequest>(
      "grpc.health.v1.Health.Watch", nullptr, [&api](const auto& request, const auto& call) {
        call->Write(Health(api, request).SerializeAsString(), [](bool) {});
      });
}

}  // namespace belfry
