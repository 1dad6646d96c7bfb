#include <spdlog/spdlog.h>
#include <algorithm>
#include <list>
#include <random>

#include "common/net/admin_server.h"
#include "common/net/listener.h"
#include "common/runtime/process.h"
#include "gateway/config.h"

namespace belfry {
namespace {

// Another signal cuts it short.
void Drain(const GatewayConfig& config, Listener& listener, Routes& routes,
           std::list<Worker>& workers, bool was_ready) {
  spdlog::info("draining");
  routes.StartDraining();
  if (was_ready && !AwaitUnlessStopped(config.drain_delay, [] { return false; })) return;
  listener.Close();
  for (Worker& worker : workers) worker.Drain(config.drain_time);
  AwaitUnlessStopped(config.drain_time + std::chrono::seconds(1), [&] {
    return routes.idle() && std::ranges::all_of(workers, &Worker::drained);
  });
}

// Accepts browsers until a signal comes.
absl::Status Serve(const GatewayConfig& config, Routes& routes, std::list<Worker>& workers,
                   Link& link, Metrics& metrics) {
  std::vector<Listener::Target> targets;
  std::vector<Link::Listener> listeners;
  for (Worker& worker : workers) {
    targets.push_back(
        {worker.executor(), std::bind_front(&Routes::Serve, &routes, std::ref(worker))});
    listeners.emplace_back(std::bind_front(&Worker::OnLinkEvent, &worker));
  }
  Listener listener;
  const auto readiness = [&] {
    const absl::Status status = routes.Readiness();
    return status.ok() ? link.Readiness() : status;
  };
  AdminServer admin(readiness, metrics);
  admin.Watch("the link thread", link.loop());
  admin.Watch("the accept thread", listener.executor());
  for (int number = 0; Worker & worker : workers) {
    admin.Watch(fmt::format("worker {}", ++number), worker.executor());
  }
  absl::Status status = listener.Open("LISTEN", config.listen, std::move(targets));
  if (status.ok()) status = admin.Start(config.admin_listen);
  if (!status.ok()) return status;
  spdlog::info("gateway {:016x} has {} workers", config.link.boot_id, workers.size());
  link.Start(std::move(listeners));
  if (AwaitStopSignal() == Stop::kDrain) Drain(config, listener, routes, workers, readiness().ok());
  spdlog::info("stopping");
  return absl::OkStatus();
}

absl::Status Run(Settings& settings) {
  std::random_device entropy;
  const absl::StatusOr<GatewayConfig> config =
      GatewayConfig::From(settings, std::uniform_int_distribution<uint64_t>(1)(entropy));
  if (!config.ok()) return config.status();

  Metrics metrics;
  SocketMetrics socket_metrics(metrics);
  Routes routes(config->routes, metrics);
  Link link(config->link, metrics);
  std::list<Worker> workers;
  while (workers.size() < config->worker.count) {
    workers.emplace_back(config->worker, workers.size(), link, socket_metrics);
  }
  absl::Status status = Serve(*config, routes, workers, link, metrics);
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
