#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "belfry/v1/link.pb.h"
#include "common/net/certificate.h"
#include "common/rpc/grpc_client.h"
#include "common/runtime/metrics.h"
#include "common/base/user_limiter.h"
#include "gateway/link/scout.h"

namespace belfry {

// The gateway's stream to its broker, kept up by a thread of its own. Of several brokers it takes
// the best that Scout finds, and moves when another is better than its own.
class Link {
 public:
  // How long sockets, and the gateway's readiness, outlast a broker.
  static constexpr std::chrono::seconds kPatience{60};

  struct Options {
    std::vector<std::string> targets;
    std::string key;
    uint64_t boot_id = 0;
    uint32_t max_connections_per_user = 0;
    bool tls = false;
    std::shared_ptr<Certificate> certificate;  // If null, TLS trusts the system's authorities.
  };

  // A new link. The broker knows nothing of this gateway's sockets.
  struct Linked {
    uint64_t epoch;
    v1::BrokerHello hello;
  };
  struct Lost {};
  struct Items {
    // The broker gets its credit when the last copy is dropped.
    std::shared_ptr<const v1::ConnectResponse> response;
    Time queued_at;  // When the broker queued the first, as if the network took no time.
  };
  using Event = std::variant<Linked, Items, Lost>;

  // Called on the link's thread. Every listener sees every event, in order.
  using Listener = std::function<void(const Event&)>;

  Link(Options options, Metrics& metrics);
  ~Link();

  void Start(std::vector<Listener> listeners);
  void Stop();
  Loop& loop() { return loop_; }

  // The rest is for any thread.

  // `items` come from an ItemQueue. They are dropped unless `epoch` is that of the current link.
  void Send(uint64_t epoch, std::string items);

  // `done` is called on the link's thread. It is Unavailable while there is no link. Each user
  // has only a few calls under way, and their others wait here.
  void CallInbox(v1::InboxCall call, GrpcClient::Done<v1::InboxAnswer> done);

  // Tells the broker that slow work is still work, so that it does not take it for a stall.
  void NoteProgress() {
    if (!working_.load(std::memory_order_relaxed)) working_.store(true, std::memory_order_relaxed);
  }

  absl::Status Readiness() const;

 private:
  class Attempt;

  void StartInboxCall(const v1::InboxCall& call, const GrpcClient::Done<v1::InboxAnswer>& done);
  void Connect();
  void Begin(const Scout::Found& broker);
  void LookAroundLater();
  void MoveIfBetter(const Scout::Found& other);
  void OnEnded(bool was_linked, const std::string& why);
  void Retry(const std::string& failure);
  void Announce(const Event& event) const;

  Options options_;
  std::vector<Listener> listeners_;
  std::shared_ptr<Attempt> attempt_;
  uint64_t attempts_ = 0;
  uint64_t epoch_ = 0;
  Duration backoff_{};
  std::string last_failure_;
  bool joined_ = false;  // The last broker was one of several.
  std::optional<Scout::Found> moving_to_;
  bool stopping_ = false;
  std::atomic<bool> working_ = false;
  std::atomic<Time> ready_until_ = Time::min();
  UserLimiter inbox_calls_;
  Loop loop_;
  Scout scout_;
};

}  // namespace belfry
