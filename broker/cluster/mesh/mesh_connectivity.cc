#include "broker/cluster/mesh/mesh_connectivity.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <string>
#include <utility>

#include "common/rpc/loop.h"

namespace belfry {
namespace {

Gauge& PeersGauge(Metrics& metrics, const std::string& state) {
  return metrics.AddGauge("belfry_broker_peers", "Other brokers.", {{"state", state}});
}

}  // namespace

MeshConnectivity::MeshConnectivity(Transport& transport, Mesh& mesh, MeshRouting& routing,
                                   Loop& loop, Metrics& metrics)
    : transport_(transport),
      mesh_(mesh),
      routing_(routing),
      loop_(loop),
      reachable_gauge_(PeersGauge(metrics, "reachable")),
      unreachable_gauge_(PeersGauge(metrics, "unreachable")),
      losses_counter_(metrics.AddCounter("belfry_broker_peer_losses_total",
                                         "Sessions with other brokers that ended in a fault.")) {}

void MeshConnectivity::Start(ConnectivityHooks hooks) {
  hooks_ = std::move(hooks);
  const auto receive = [this](std::string envelope) {
    loop_.Post([this, envelope = std::move(envelope)] {
      if (!has_held_lease_) return;
      mesh_.Receive(envelope);
      routing_.OnMessageReceived();
    });
  };
  const auto refused = [this](const absl::Status& why) {
    loop_.Post([this, why] { hooks_.on_fatal(why); });
  };
  transport_.Start(mesh_.self(), {receive, refused});
}

// A broker that the transport refuses must end without a lease, or its peers would announce a gap.
absl::Status MeshConnectivity::MayTakeLease() {
  ReviewTransport();
  if (transport_.connected() || transport_down_ || has_held_lease_) return absl::OkStatus();
  return absl::UnavailableError(fmt::format("connecting to {}", transport_.name()));
}

void MeshConnectivity::OnLeaseHeld() {
  if (std::exchange(has_held_lease_, true)) return;
  spdlog::info("this is broker {:016x}", mesh_.self());
  loop_.Every(transport_.tuning().tick, [this] { Tick(); });
}

void MeshConnectivity::OnLeaseHolders(const std::vector<BrokerId>& others) {
  mesh_.SetLeased(others);
  if (!has_joined_) mesh_.ForgetUnheardPeers();
  knows_lease_holders_ = true;
  ReviewPeers();
}

void MeshConnectivity::Tick() {
  mesh_.Tick();
  routing_.Tick();
  ReviewTransport();
  joining_ticks_ += has_joined_ ? 0 : 1;
  ReviewPeers();
  const size_t reachable = mesh_.OpenPeers().size();
  reachable_gauge_.Set(static_cast<double>(reachable));
  unreachable_gauge_.Set(static_cast<double>(mesh_.KnownPeers().size() - reachable));
  losses_counter_.Increment(static_cast<double>(mesh_.losses()) - losses_counter_.Value());
}

void MeshConnectivity::ReviewTransport() {
  if (transport_.connected()) connected_at_ = Clock::now();
  transport_down_ = Clock::now() - connected_at_ > transport_.tuning().down_after;
}

void MeshConnectivity::ReviewPeers() {
  const TransportTuning& tuning = transport_.tuning();
  const int limit = transport_down_ ? tuning.join_while_down_ticks : tuning.join_ticks;
  has_joined_ |= knows_lease_holders_ && (mesh_.synced() || joining_ticks_ >= limit);
  const bool log_is_current = hooks_.log_is_current();
  if (has_joined_ && !log_is_current && mesh_.OpenPeers().empty()) was_isolated_ = true;
  if (log_is_current && std::exchange(was_isolated_, false)) routing_.OnMissed();
  hooks_.on_change();
}

}  // namespace belfry
