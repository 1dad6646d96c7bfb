#include "gateway/link/scout.h"

#include <fmt/format.h>

#include <algorithm>
#include <list>

#include "absl/container/btree_set.h"
#include "absl/random/random.h"
#include "common/base/text.h"

namespace belfry {
namespace {

// An address is dialled several times if there are few, in case it stands for several brokers.
constexpr size_t kMinProbes = 4;
constexpr std::chrono::seconds kProbeTime{2};
// After the first good answer, how long it waits for a better one.
constexpr std::chrono::milliseconds kGrace{50};

}  // namespace

struct Scout::Progress {
  Done done;
  std::list<GrpcClient> clients;
  size_t open = 0;
  std::vector<Found> found;
  absl::btree_set<std::string> failures;
};

Scout::Scout(Loop& loop, std::vector<std::string> targets, Dial dial, std::string key,
             uint64_t boot_id)
    : loop_(loop), targets_(std::move(targets)), dial_(std::move(dial)), key_(std::move(key)) {
  request_.set_boot_id(boot_id);
}

void Scout::Search(Done done) {
  search_ = std::make_shared<Progress>(Progress{std::move(done)});
  search_->open = targets_.size() > 1 ? targets_.size() : kMinProbes;
  const std::weak_ptr<Progress> weak = search_;
  for (size_t i = 0; i < search_->open; ++i) {
    const std::string& target = targets_[i % targets_.size()];
    const std::shared_ptr<grpc::Channel> channel = dial_(target);
    const auto on_answer = [this, weak, target, channel](const auto& answer) {
      if (weak.expired()) return;
      if (answer.ok()) {
        search_->found.push_back({target, channel, **answer});
      } else {
        search_->failures.insert(fmt::format("{}: {}", target, Std(answer.status().message())));
      }
      if (--search_->open == 0) return Finish();
      if (!answer.ok() || search_->found.size() > 1) return;
      loop_.After(kGrace, [this, weak] {
        if (!weak.expired()) Finish();
      });
    };
    search_->clients.emplace_back(loop_, channel, key_)
        .Call<v1::ProbeResponse>("/belfry.v1.Link/Probe", request_, kProbeTime, on_answer);
  }
}

void Scout::Finish() {
  const std::shared_ptr<Progress> search = std::exchange(search_, nullptr);
  std::vector<Found>& found = search->found;
  if (found.empty()) {
    return search->done(
        absl::UnavailableError(fmt::format("{}", fmt::join(search->failures, "; "))));
  }
  // Gateways that search at the same moment must not all choose the same one.
  std::ranges::shuffle(found, absl::BitGen());
  search->done(std::ranges::min(found, {}, [](const Found& one) { return Rank(one.load); }));
}

}  // namespace belfry
