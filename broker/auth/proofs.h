#pragma once

#include <chrono>
#include <deque>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "belfry/v1/link.pb.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/protocol/link_terms.h"

namespace belfry {

// The DPoP proofs that have been used, for as long as a gateway would accept them again.
class Proofs {
 public:
  // How long a proof is remembered. The last 30 s allow for gateways whose clocks differ.
  static constexpr std::chrono::seconds kMemory =
      kProofMaxAge + kProofMaxLead + std::chrono::seconds(30);
  static constexpr size_t kMaxPerUser = 10'000;
  static constexpr size_t kMaxTotal = 2'000'000;

  // A proof from before `start` may have been used with an earlier broker, and is refused.
  void Start(absl::Time start) { start_ = absl::FromUnixSeconds(absl::ToUnixSeconds(start)); }

  // Records a proof as used. Returns REFUSAL_UNSPECIFIED if it is new and within the limits.
  v1::Refusal Spend(const v1::Proof& proof, const std::string& user, Now now);

  void Expire(Now now);

 private:
  struct Spent {
    std::string digest;
    std::string user;
    Time expiry;
  };

  absl::Time start_ = absl::InfinitePast();
  std::deque<Spent> by_age_;
  absl::flat_hash_set<std::string_view, StringHash> digests_;  // Views into `by_age_`.
  StringMap<size_t> per_user_;
};

}  // namespace belfry
