#include "broker/auth/admission.h"

#include "broker/access/gates.h"

namespace belfry {
namespace {

std::string_view AuditReason(v1::Refusal refusal) {
  if (refusal == v1::REFUSAL_REMOVED) return "cut_off";
  if (refusal == v1::REFUSAL_PROOF_USED) return "proof_used";
  return refusal == v1::REFUSAL_RATE_LIMITED ? "too_many_proofs" : "unavailable";
}

}  // namespace

const v1::Principal* Admission::Identify(std::string_view ticket) {
  const v1::Principal* who = parts_.tickets.Find(ticket, parts_.clock.now());
  if (who == nullptr) refused_.Write({.reason = "bad_ticket"});
  return who;
}

void Admission::Admit(const v1::Principal& who, const v1::Proof& proof,
                      const std::function<void(v1::Refusal)>& done) {
  if (CheckCutOffs(who) != v1::REFUSAL_UNAVAILABLE) return Decide(who, proof, done);
  parts_.cut_offs.Load(who, std::bind_front(&Admission::Decide, this, who, proof, done));
}

v1::Refusal Admission::CheckCutOffs(const v1::Principal& who) const {
  switch (parts_.cut_offs.Judge(who)) {
    case CutOffCache::Standing::kValid:
      return kAllowed;
    case CutOffCache::Standing::kEnded:
      return v1::REFUSAL_REMOVED;
    case CutOffCache::Standing::kUnknown:
      break;
  }
  return v1::REFUSAL_UNAVAILABLE;
}

void Admission::Decide(const v1::Principal& who, const v1::Proof& proof,
                       const std::function<void(v1::Refusal)>& done) {
  const auto conclude = [this, user = who.user(), done](v1::Refusal refusal) {
    if (refusal != kAllowed) refused_.Write({.user = user, .reason = AuditReason(refusal)});
    done(refusal);
  };
  v1::Refusal refusal = CheckCutOffs(who);
  const Now now = parts_.clock.now();
  const bool proved = !proof.digest().empty();
  if (refusal == kAllowed && proved) refusal = parts_.proofs.Spend(proof, who.user(), now);
  if (refusal != kAllowed) return conclude(refusal);
  const bool postdated = parts_.postdated.Note(who, now.wall);
  if (parts_.stored == nullptr || !(proved || postdated)) return conclude(kAllowed);
  parts_.stored->Store(proof, postdated ? &who : nullptr, conclude);
}

}  // namespace belfry
