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
  const auto conclude = [this, user = who.user(), done](v1::Refusal refusal) {
    if (refusal != kAllowed) refused_.Write({.user = user, .reason = AuditReason(refusal)});
    done(refusal);
  };
  if (parts_.lockouts.IsCutOff(who)) return conclude(v1::REFUSAL_REMOVED);
  const Now now = parts_.clock.now();
  const bool proved = !proof.digest().empty();
  const v1::Refusal refusal = proved ? parts_.proofs.Spend(proof, who.user(), now) : kAllowed;
  if (refusal != kAllowed) return conclude(refusal);
  const bool postdated = Lockouts::IsPostdated(who, now.wall);
  if (postdated) parts_.lockouts.NotePostdated(who, now.wall);
  if (parts_.stored == nullptr || !(proved || postdated)) return conclude(kAllowed);
  parts_.stored->Store(proof, postdated ? &who : nullptr, conclude);
}

}  // namespace belfry
