#include "broker/services/health_service.h"

#include <algorithm>
#include <chrono>
#include <memory>

#include "grpc/health/v1/health.pb.h"

namespace belfry {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

HealthCheckResponse Health(const MethodTable& table, const std::string& service) {
  const auto named = [&](const auto& entry) {
    return entry.second.descriptor->service()->full_name() == service;
  };
  HealthCheckResponse response;
  if (!service.empty() && std::ranges::none_of(table.methods(), named)) {
    response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  } else {
    response.set_status(table.Readiness().ok() ? HealthCheckResponse::SERVING
                                               : HealthCheckResponse::NOT_SERVING);
  }
  return response;
}

// Writes the status whenever it is not the one `told` last.
void Watch(const MethodTable& table, Loop& loop, const std::string& service,
           const std::shared_ptr<GrpcCall>& call, HealthCheckResponse::ServingStatus told) {
  if (call->ended()) return;
  const HealthCheckResponse response = Health(table, service);
  const auto look_again = [&table, &loop, service, call, status = response.status()](bool ok) {
    if (!ok) return;
    loop.After(std::chrono::milliseconds(200), [&table, &loop, service, call, status] {
      Watch(table, loop, service, call, status);
    });
  };
  if (response.status() == told) return look_again(true);
  call->Write(response.SerializeAsString(), look_again);
}

}  // namespace

void AddHealthService(MethodTable& table, Loop& loop) {
  table.AddUnary<HealthCheckRequest, HealthCheckResponse>(
      "grpc.health.v1.Health.Check", CallPolicy::ForAnybody(), [&table](const auto& call) {
        const HealthCheckResponse response = Health(table, call.request().service());
        if (response.status() != HealthCheckResponse::SERVICE_UNKNOWN) return call.Answer(response);
        call.Answer(absl::NotFoundError("service: the broker has no such service"));
      });
  table.AddServerStream<HealthCheckRequest>("grpc.health.v1.Health.Watch", CallPolicy::ForAnybody(),
                                            [&table, &loop](const auto& request, const auto& call) {
                                              Watch(table, loop, request.service(), call,
                                                    HealthCheckResponse::UNKNOWN);
                                            });
}

}  // namespace belfry
