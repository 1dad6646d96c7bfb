#include <spdlog/spdlog.h>
#include <list>
#include <random>

#include "common/admin_server.h"
#include "common/listener.h"
#include "common/process.h"
#include "gateway/config.h"

namespace belfry {
namespace {

// Accepts browsers until a signal comes.
absl::Status Serve(const GatewayConfig& config, Routes& routes, std::list<Worker>& workers,
                   Link& link) {
  std::vector<Listener::Target> targets;
  std::vector<Link::Listener> listeners;
  for (Worker& worker : workers) {
    targets.push_back(
        {worker.executor(), std::bind_front(&Routes::Serve, &routes, std::ref(worker))});
    listeners.emplace_back(std::bind_front(&Worker::OnLinkEvent, &worker));
  }
  Listener listener;
  AdminServer admin([&link] { return link.Readiness(); });
  absl::Status status = listener.Open("LISTEN", config.listen, std::move(targets));
  if (status.ok()) status = admin.Start(config.admin_listen);
  if (!status.ok()) return status;
  spdlog::info("gateway {:016x} has {} workers", config.link.boot_id, workers.size());
  link.Start(std::move(listeners));
  AwaitStopSignal();
  return absl::OkStatus();
}

absl::Status Run(Settings& settings) {
  std::random_device entropy;
  const absl::StatusOr<GatewayConfig> config =
      GatewayConfig::From(settings, std::uniform_int_distribution<uint64_t>(1)(entropy));
  if (!config.ok()) return config.status();

  Routes routes(config->routes);
  Link link(config->link);
  std::list<Worker> workers;
  while (workers.size() < config->worker.count) {
    workers.emplace_back(config->worker, workers.size(), link);
  }
  absl::Status status = Serve(*config, routes, workers, link);
  for (Worker& worker : workers) worker.Stop();
  for (Worker& worker : workers) worker.Join();
  routes.Stop();
  link.Stop();
  return status;
}

}  // namespace
}  // namespace belfry

int main(int argc, char** argv) {
  return belfry::Main("belfry-gateway", belfry::GatewayConfig::Table(), {argv, argv + argc},
                      belfry::Run);
}
