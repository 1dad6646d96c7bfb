#include "broker/bus/stored_proofs.h"

#include "absl/strings/escaping.h"
#include "broker/bus/proofs.h"

namespace belfry {

void StoredProofs::Spend(const v1::Proof& proof, Done done) {
  if (alone_ && failing_) std::exchange(done, [](v1::Refusal) {})(v1::REFUSAL_UNSPECIFIED);
  if (waiting_.size() >= Database::kMaxWaiting) return done(v1::REFUSAL_UNAVAILABLE);
  waiting_.push_back({absl::Base64Escape(proof.digest()), std::move(done)});
  Pump();
}

void StoredProofs::Stop() {
  database_.Stop();
  waiting_.clear();
}

void StoredProofs::Pump() {
  if (waiting_.empty() || std::exchange(busy_, true)) return;
  std::vector<std::string> digests;
  digests.reserve(waiting_.size());
  for (const Claim& claim : waiting_) digests.push_back(claim.digest);
  const auto store = [digests = std::move(digests)](Transaction& tx) {
    tx.Query(R"(
        DELETE FROM belfry.proofs WHERE ctid = ANY (ARRAY(
          SELECT ctid FROM belfry.proofs WHERE used_at < now() - $1 * interval '1 second'
          ORDER BY used_at LIMIT $2 FOR UPDATE SKIP LOCKED)))",
             Proofs::kMemory.count(), 2 * digests.size());
    const Rows stored = tx.Query(R"(
        INSERT INTO belfry.proofs (digest) SELECT unnest($1::text[])
        ON CONFLICT DO NOTHING RETURNING digest)",
                                 digests);
    StringSet fresh;
    for (const Rows::Row row : stored) fresh.emplace(row.Text(0));
    return fresh;
  };
  database_.Run(
      TransactionKind::kQuickWrite, store,
      [this, claims = std::exchange(waiting_, {})](const absl::StatusOr<StringSet>& fresh) {
        busy_ = false;
        failing_ = !fresh.ok();
        for (const auto& [digest, done] : claims) {
          done(failing_ ? (alone_ ? v1::REFUSAL_UNSPECIFIED : v1::REFUSAL_UNAVAILABLE)
               : fresh->contains(digest) ? v1::REFUSAL_UNSPECIFIED
                                         : v1::REFUSAL_PROOF_USED);
        }
        Pump();
      });
}

}  // namespace belfry
