#include "gateway/link/broker_finder.h"

#include <chrono>
#include <list>
#include <utility>

#include "absl/random/random.h"
#include "gateway/link/liveness.h"

namespace belfry {
namespace {

// A single target is dialled this many times, in case it stands for several brokers.
constexpr size_t kProbesOfOneTarget = 4;
constexpr std::chrono::seconds kProbeTime{2};
// How long a search waits for a better broker after the first has answered.
constexpr std::chrono::milliseconds kGrace{50};

}  // namespace

struct BrokerFinder::BrokerSearch {
  ProbeRound round;
  Done done;
  std::list<GrpcClient> clients;
};

BrokerFinder::BrokerFinder(Loop& loop, std::vector<std::string> targets, Dial dial, std::string key,
                           uint64_t boot_id)
    : loop_(loop), targets_(std::move(targets)), dial_(std::move(dial)), key_(std::move(key)) {
  request_.set_boot_id(boot_id);
}

void BrokerFinder::FindBest(Done done) {
  std::vector<BrokerCandidate> brokers;
  while (brokers.size() < (targets_.size() > 1 ? targets_.size() : kProbesOfOneTarget)) {
    const std::string& target = targets_[brokers.size() % targets_.size()];
    brokers.push_back({target, dial_(target)});
  }
  StartSearch(std::move(brokers), kProbeTime, std::move(done));
}

void BrokerFinder::FindBetterThan(const BrokerCandidate& current,
                                  std::function<void(const BrokerCandidate&)> move_to) {
  FindBest([this, current, move_to = std::move(move_to)](const auto& best) {
    if (!best.ok() || best->load.linked()) return;
    // Behind a shared address the search may have missed the current broker, so ask that directly.
    StartSearch({current}, kJoinedSilence, [other = *best, move_to](const auto& own) {
      if (own.ok() && IsBetterBroker(other.load, own->load)) move_to(other);
    });
  });
}

void BrokerFinder::StartSearch(std::vector<BrokerCandidate> brokers, Duration timeout, Done done) {
  search_ =
      std::make_shared<BrokerSearch>(BrokerSearch{ProbeRound(brokers.size()), std::move(done)});
  for (BrokerCandidate& broker : brokers) {
    GrpcClient& client = search_->clients.emplace_back(loop_, broker.channel, key_);
    client.Call<v1::ProbeResponse>(
        "/belfry.v1.Link/Probe", request_, timeout,
        [this, search = std::weak_ptr(search_), broker = std::move(broker)](const auto& load) {
          if (search.expired()) return;
          Advance(load.ok() ? search_->round.OnAnswer({broker.target, broker.channel, **load})
                            : search_->round.OnFailure(broker.target, load.status()));
        });
  }
}

void BrokerFinder::Advance(ProbeRound::NextStep step) {
  switch (step) {
    case ProbeRound::NextStep::kWait:
      return;
    case ProbeRound::NextStep::kDecideSoon:
      return loop_.After(kGrace, [this, search = std::weak_ptr(search_)] {
        if (!search.expired()) Advance(ProbeRound::NextStep::kDecideNow);
      });
    case ProbeRound::NextStep::kDecideNow:
      const std::shared_ptr<BrokerSearch> search = std::exchange(search_, nullptr);
      absl::BitGen random;
      return search->done(search->round.Best(random));
  }
}

}  // namespace belfry
