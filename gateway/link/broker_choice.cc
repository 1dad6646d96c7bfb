#include "gateway/link/broker_choice.h"

#include <fmt/format.h>
#include <algorithm>
#include <utility>

#include "common/base/text.h"

namespace belfry {

bool IsBetterBroker(const v1::ProbeResponse& one, const v1::ProbeResponse& other) {
  return std::pair(one.trouble(), one.gateways()) < std::pair(other.trouble(), other.gateways());
}

ProbeRound::NextStep ProbeRound::OnAnswer(BrokerCandidate broker) {
  answered_.push_back(std::move(broker));
  if (--unanswered_ == 0) return NextStep::kDecideNow;
  return answered_.size() == 1 ? NextStep::kDecideSoon : NextStep::kWait;
}

ProbeRound::NextStep ProbeRound::OnFailure(const std::string& target, const absl::Status& status) {
  failures_.insert(fmt::format("{}: {}", target, Std(status.message())));
  return --unanswered_ == 0 ? NextStep::kDecideNow : NextStep::kWait;
}

absl::StatusOr<BrokerCandidate> ProbeRound::Best(absl::BitGenRef random) {
  if (answered_.empty()) {
    return absl::UnavailableError(fmt::format("{}", fmt::join(failures_, "; ")));
  }
  std::shuffle(answered_.begin(), answered_.end(), random);
  return std::ranges::min(answered_, IsBetterBroker, &BrokerCandidate::load);
}

}  // namespace belfry
