#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"
#include "common/rpc/grpc_client.h"

namespace belfry {

// Finds the broker with the fewest gateways among the healthiest. One address may stand for many
// brokers, as a Kubernetes Service does, so the result is the very connection that was answered on.
class Scout {
 public:
  struct Found {
    std::string target;
    std::shared_ptr<grpc::Channel> channel;
    v1::ProbeResponse load;
  };

  using Dial = std::function<std::shared_ptr<grpc::Channel>(const std::string& target)>;
  using Done = std::function<void(absl::StatusOr<Found>)>;

  Scout(Loop& loop, std::vector<std::string> targets, Dial dial, std::string key, uint64_t boot_id);

  // Lower is better.
  static std::pair<uint32_t, uint32_t> Rank(const v1::ProbeResponse& load) {
    return {load.trouble(), load.gateways()};
  }

  // Calls `done` once, unless another search begins first or this one is cancelled.
  void Search(Done done);
  void Cancel() { search_.reset(); }

 private:
  struct Progress;

  void Finish();

  Loop& loop_;
  std::vector<std::string> targets_;
  Dial dial_;
  std::string key_;
  v1::ProbeRequest request_;
  std::shared_ptr<Progress> search_;
};

}  // namespace belfry
