#include <spdlog/spdlog.h>
#include <functional>

#include "absl/status/statusor.h"
#include "broker/wiring/broker.h"
#include "broker/wiring/config.h"
#include "common/runtime/process.h"
#include "common/runtime/settings.h"

namespace belfry {
namespace {

absl::Status Run(Settings& settings) {
  const absl::StatusOr<BrokerConfig> config = BrokerConfig::From(settings);
  if (!config.ok()) return config.status();
  Broker broker(*config);
  absl::Status status = broker.Start();
  const auto reload = std::bind_front(&Broker::Reload, &broker);
  const bool drained = status.ok() && AwaitStopSignal(reload) == Stop::kDrain && broker.Drain();
  if (status.ok()) spdlog::info("stopping");
  status.Update(broker.Stop(drained));
  return status;
}

}  // namespace

}  // namespace belfry

int main(int argc, char** argv) {
  return belfry::Main("belfry-broker", belfry::BrokerConfig::Table(), {argv, argv + argc},
                      belfry::Run);
}
