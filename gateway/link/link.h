#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "belfry/v1/link.pb.h"
#include "common/net/certificate.h"
#include "common/rpc/loop.h"
#include "common/runtime/metrics.h"
#include "gateway/link/broker_finder.h"
#include "gateway/link/flow_control.h"
#include "gateway/link/inbox_client.h"
#include "gateway/link/link_event.h"
#include "gateway/link/liveness.h"

namespace belfry {

class BrokerStream;

struct LinkOptions {
  std::vector<std::string> targets;  // The brokers' gRPC addresses. There is at least one.
  std::string key;
  uint64_t boot_id = 0;
  uint32_t max_connections_per_user = 0;
  bool tls = false;
  std::shared_ptr<Certificate> certificate;  // If null, TLS trusts the system's authorities.
};

// Keeps the gateway linked to a broker, on a thread of its own. It dials again whenever the stream
// ends. Of several brokers it links to the best, and moves when another becomes better.
class Link {
 public:
  using EventHandler = std::function<void(const LinkEvent&)>;

  Link(LinkOptions options, Metrics& metrics);
  ~Link();

  // Starts the thread. `workers` has one handler for each worker. Every handler is called with
  // every event, in order, on the link's thread.
  void Start(std::vector<EventHandler> workers);
  void Stop();

  // The other methods may be called on any thread.

  // Sends items that an ItemQueue has encoded. They are dropped unless `epoch` is that of the
  // current link, because a new broker would not know the sockets that they are about.
  void Send(uint64_t epoch, std::string items);

  // Does what InboxClient::Send does. `done` is called on the link's thread.
  void CallInbox(v1::InboxCall call, Duration timeout, InboxClient::Done done);

  // Runs `task` on the link's thread.
  void Post(std::function<void()> task) { loop_.Post(std::move(task)); }

  // Returns the flag that workers set as they advance, and that each credit reports.
  ProgressFlag& progress() { return progress_; }

  // Fails before the first link, and once the link has been lost for kMaxLinkOutage.
  absl::Status Readiness() const;

 private:
  bool linked() const;
  void Connect();
  void OpenStream(const BrokerCandidate& broker);
  void OnLinked(const v1::BrokerHello& hello);
  void OnEnded(const std::string& why);
  void Retry(const std::string& failure);
  void ScheduleRebalance();
  void Announce(const LinkEvent& event) const;

  LinkOptions options_;
  std::vector<EventHandler> workers_;
  std::shared_ptr<BrokerStream> stream_;  // Null between attempts.
  uint64_t attempts_ = 0;
  uint64_t epoch_ = 0;
  RedialBackoff backoff_;
  std::string last_failure_;  // A failure that repeats is logged only once.
  bool joined_ = false;       // Whether the current or last broker is one of several.
  std::optional<BrokerCandidate> moving_to_;
  bool stopping_ = false;
  ProgressFlag progress_;
  std::atomic<Time> ready_until_ = Time::min();  // It is kNever while there is a link.
  Loop loop_;
  BrokerFinder finder_;
  InboxClient inbox_;
};

}  // namespace belfry
