#include <spdlog/spdlog.h>
#include <algorithm>
#include <functional>
#include <list>
#include <memory>
#include <random>
#include <vector>

#include "common/net/admin_server.h"
#include "common/net/listener.h"
#include "common/runtime/process.h"
#include "gateway/config.h"

namespace belfry {
namespace {

// Lets the clients move to other gateways gradually. Another stop signal cuts this short.
void Drain(const GatewayConfig& config, Listener& listener, HttpFrontend& frontend,
           std::list<Worker>& workers, bool was_ready) {
  spdlog::info("draining");
  frontend.StartDraining();
  if (was_ready && !AwaitUnlessStopped(config.drain_delay, [] { return false; })) return;
  listener.Close();
  for (Worker& worker : workers) worker.Drain(config.drain_time);
  AwaitUnlessStopped(config.drain_time + std::chrono::seconds(1), [&] {
    return frontend.idle() && std::ranges::all_of(workers, &Worker::drained);
  });
}

// Accepts browsers until a signal comes.
absl::Status Serve(const GatewayConfig& config, HttpFrontend& frontend, std::list<Worker>& workers,
                   std::list<WorkerHttpState>& http_states, Link& link, Metrics& metrics) {
  std::vector<Listener::Target> targets;
  std::vector<Link::EventHandler> link_handlers;
  for (WorkerHttpState& state : http_states) {
    targets.push_back({state.worker.executor(),
                       std::bind_front(&HttpFrontend::Serve, &frontend, std::ref(state))});
    link_handlers.emplace_back(std::bind_front(&Worker::OnLinkEvent, &state.worker));
  }
  Listener listener;
  const auto readiness = [&] {
    const absl::Status status = frontend.Readiness();
    return status.ok() ? link.Readiness() : status;
  };
  AdminServer admin(readiness, metrics);
  admin.Watch("the link thread", std::bind_front(&Link::Post, &link));
  admin.Watch("the accept thread", listener.executor());
  for (int number = 0; Worker & worker : workers) {
    admin.Watch(fmt::format("worker {}", ++number), worker.executor());
  }
  absl::Status status = listener.Open("LISTEN", config.listen, std::move(targets));
  if (status.ok()) status = admin.Start(config.admin_listen);
  if (!status.ok()) return status;
  spdlog::info("gateway {:016x} has {} workers", config.link.boot_id, workers.size());
  link.Start(std::move(link_handlers));
  if (AwaitStopSignal() == Stop::kDrain)
    Drain(config, listener, frontend, workers, readiness().ok());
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
  HttpFrontend frontend(config->http, metrics);
  Link link(config->link, metrics);
  std::list<Worker> workers;
  std::list<WorkerHttpState> http_states;
  while (workers.size() < config->worker.count) {
    Worker& worker = workers.emplace_back(config->worker, workers.size(), link, socket_metrics);
    http_states.emplace_back(
        worker, std::make_shared<IdleConnectionLimiter>(
                    std::max<size_t>(1, config->max_handshakes / config->worker.count),
                    [&socket_metrics] { socket_metrics.abandoned_handshakes.Increment(); }));
  }
  absl::Status status = Serve(*config, frontend, workers, http_states, link, metrics);
  for (Worker& worker : workers) worker.Stop();
  for (Worker& worker : workers) worker.Join();
  frontend.Stop();
  link.Stop();
  return status;
}

}  // namespace
}  // namespace belfry

int main(int argc, char** argv) {
  return belfry::Main("belfry-gateway", belfry::GatewayConfig::Table(), {argv, argv + argc},
                      belfry::Run);
}
