#pragma once

#include <grpcpp/channel.h>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/random/bit_gen_ref.h"
#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"

// The rules by which a gateway chooses among brokers. They do no I/O.

namespace belfry {

// A broker to link to. One target may stand for many brokers, as a Kubernetes Service does, so a
// broker is identified by the channel on which it was reached.
struct BrokerCandidate {
  std::string target;
  std::shared_ptr<grpc::Channel> channel;
  v1::ProbeResponse load;
};

// Returns whether the broker `one` is healthier than `other`, or as healthy with fewer gateways. A
// probe does not count the gateway that sends it, so a gateway that has moved has no cause to
// return.
bool IsBetterBroker(const v1::ProbeResponse& one, const v1::ProbeResponse& other);

// Collects the answers to a number of probes that were sent together, and picks the best broker.
class ProbeRound {
 public:
  enum class NextStep : uint8_t {
    kWait,
    kDecideSoon,  // The first broker has answered. Give the others a moment, and then call Best.
    kDecideNow,   // Every probe has ended.
  };

  explicit ProbeRound(size_t probes) : unanswered_(probes) {}

  // Call one of these for each probe.
  NextStep OnAnswer(BrokerCandidate broker);
  NextStep OnFailure(const std::string& target, const absl::Status& status);

  // Returns the best broker so far, or an error that lists the failures. Ties are broken at random,
  // so that gateways which search at the same moment do not all choose the same broker.
  absl::StatusOr<BrokerCandidate> Best(absl::BitGenRef random);

 private:
  size_t unanswered_;
  std::vector<BrokerCandidate> answered_;
  absl::btree_set<std::string> failures_;
};

}  // namespace belfry
