#include "broker/auth/proofs.h"

namespace belfry {

v1::Refusal Proofs::Spend(const v1::Proof& proof, const std::string& user, Now now) {
  if (FromTimestamp(proof.issued_at()) < start_ || digests_.contains(proof.digest())) {
    return v1::REFUSAL_PROOF_USED;
  }
  if (by_age_.size() >= kMaxTotal) return v1::REFUSAL_UNAVAILABLE;
  size_t& spent = per_user_[user];
  if (spent >= kMaxPerUser) return v1::REFUSAL_RATE_LIMITED;
  ++spent;
  by_age_.push_back({proof.digest(), user, now.steady + kMemory});
  digests_.insert(by_age_.back().digest);
  return v1::REFUSAL_UNSPECIFIED;
}

void Proofs::Expire(Now now) {
  for (; !by_age_.empty() && by_age_.front().expiry <= now.steady; by_age_.pop_front()) {
    digests_.erase(by_age_.front().digest);
    if (--per_user_[by_age_.front().user] == 0) per_user_.erase(by_age_.front().user);
  }
}

}  // namespace belfry
