#include "broker/wiring/bus_metrics.h"

#include <functional>
#include <utility>
#include <vector>

namespace belfry {

void ExposeBus(const Bus& bus, Loop& loop, Metrics& metrics) {
  std::vector<std::function<void()>> copies;
  const auto gauge = [&](const std::string& name, const std::string& help, auto read) {
    copies.emplace_back(
        [&to = metrics.AddGauge(name, help), read] { to.Set(static_cast<double>(read())); });
  };
  gauge("belfry_broker_connections", "Sockets on all linked gateways.",
        [&bus] { return bus.registry.connections().size(); });
  gauge("belfry_broker_subscriptions", "Automatic ones aside.",
        [&bus] { return bus.registry.subscriptions(); });
  gauge("belfry_broker_topics", "Topics that have a subscriber.",
        [&bus] { return bus.registry.topics().size(); });
  gauge("belfry_broker_gateways", "Linked gateways.", [&bus] { return bus.downlinks.size(); });
  gauge("belfry_broker_stalled_gateways", "Linked gateways that have made no progress for 1 s.",
        [&bus] { return bus.downlinks.Backlog().stalled; });
  gauge("belfry_broker_link_backlog_bytes", "Queued for all gateways.",
        [&bus] { return bus.downlinks.Backlog().bytes; });
  gauge("belfry_broker_publishers_held", "1 while publishers wait for a gateway or a watcher.",
        [&bus] { return bus.scheduler.blocked(); });
  gauge("belfry_broker_throttled_users", "Users whose commands wait for their earlier ones' work.",
        [&bus] { return bus.downlinks.throttled_users(); });
  gauge("belfry_broker_waiting_command_bytes", "Held by sockets' commands that have yet to run.",
        [&bus] { return bus.waiting_bytes.total(); });
  gauge("belfry_broker_cached_cut_offs",
        "Users, sessions and tenants whose cut-offs it has in memory.",
        [&bus] { return bus.cut_offs.size(); });
  const auto counter = [&](const std::string& name, const std::string& help, auto read) {
    copies.emplace_back([&to = metrics.AddCounter(name, help), read] {
      to.Increment(static_cast<double>(read()) - to.Value());
    });
  };
  counter("belfry_broker_publications_total", "From backends, clients and the broker itself.",
          [&bus] { return bus.publisher.published(); });
  counter("belfry_broker_stalls_total", "Times that a gateway made no progress for 1 s.",
          [&bus] { return bus.downlinks.stalls(); });
  counter("belfry_broker_cut_off_reads_total", "Queries for cut-offs that were not in memory.",
          [&bus] { return bus.cut_offs.reads(); });
  loop.Every(Downlinks::kTick, [copies = std::move(copies)] {
    for (const auto& copy : copies) copy();
  });
}

}  // namespace belfry
