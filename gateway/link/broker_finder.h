#pragma once

#include <grpcpp/channel.h>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"
#include "common/rpc/grpc_client.h"
#include "gateway/link/broker_choice.h"

namespace belfry {

// Probes the brokers, and applies the rules of broker_choice.h to their answers. One search runs at
// a time: starting another cancels it. Use it on the loop's thread.
class BrokerFinder {
 public:
  using Dial = std::function<std::shared_ptr<grpc::Channel>(const std::string& target)>;
  using Done = std::function<void(const absl::StatusOr<BrokerCandidate>&)>;

  // `dial` must open a new connection at each call.
  BrokerFinder(Loop& loop, std::vector<std::string> targets, Dial dial, std::string key,
               uint64_t boot_id);

  // Calls `done` with the best broker, or with an error if none answers.
  void FindBest(Done done);

  // Calls `move_to` if another broker is better than `current`, and otherwise does nothing.
  void FindBetterThan(const BrokerCandidate& current,
                      std::function<void(const BrokerCandidate&)> move_to);

  // Ends the search that is under way, without calling its callback.
  void Cancel() { search_.reset(); }

 private:
  struct BrokerSearch;

  void StartSearch(std::vector<BrokerCandidate> brokers, Duration timeout, Done done);
  void Advance(ProbeRound::NextStep step);

  Loop& loop_;
  std::vector<std::string> targets_;
  Dial dial_;
  std::string key_;
  v1::ProbeRequest request_;
  std::shared_ptr<BrokerSearch> search_;
};

}  // namespace belfry
