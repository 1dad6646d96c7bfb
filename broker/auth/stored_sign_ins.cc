#include "broker/auth/stored_sign_ins.h"

#include <algorithm>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/strings/escaping.h"
#include "broker/auth/cut_off.h"
#include "broker/auth/proofs.h"
#include "common/base/text.h"

namespace belfry {
namespace {

// Returns the digests that had not been used.
StringSet StoreProofs(Transaction& tx, const std::vector<std::string>& digests) {
  if (digests.empty()) return {};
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
}

void StorePostdated(Transaction& tx, const absl::btree_map<std::string, absl::Time>& latest) {
  if (latest.empty()) return;
  std::vector<std::string_view> users;
  std::vector<absl::Time> times;
  for (const auto& [user, issued_at] : latest) {
    users.emplace_back(user);
    times.push_back(issued_at);
  }
  tx.Query(R"(
      INSERT INTO belfry.postdated_tokens AS t (user_id, issued_at)
      SELECT * FROM unnest($1::text[], $2::timestamptz[])
      ON CONFLICT (user_id) DO UPDATE SET issued_at = excluded.issued_at
      WHERE t.issued_at < excluded.issued_at)",
           users, times);
  tx.Query(R"(
      DELETE FROM belfry.postdated_tokens WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM belfry.postdated_tokens WHERE issued_at < now() - interval '1 minute'
        ORDER BY issued_at LIMIT $1 FOR UPDATE SKIP LOCKED)))",
           2 * users.size());
}

}  // namespace

void StoredSignIns::Store(const v1::Proof& proof, const v1::Principal* postdated, Done done) {
  if (alone_ && failing_) std::exchange(done, [](v1::Refusal) {})(v1::REFUSAL_UNSPECIFIED);
  SignIn sign_in{.digest = absl::Base64Escape(proof.digest())};
  if (postdated != nullptr) {
    sign_in.user = postdated->user();
    sign_in.issued_at = IssuedAt(*postdated);
  }
  commits_.Submit(sign_in, [this, digest = sign_in.digest, done](const auto& fresh, size_t) {
    failing_ = !fresh.ok();
    if (failing_) return done(alone_ ? v1::REFUSAL_UNSPECIFIED : v1::REFUSAL_UNAVAILABLE);
    done(digest.empty() || fresh->contains(digest) ? v1::REFUSAL_UNSPECIFIED
                                                   : v1::REFUSAL_PROOF_USED);
  });
}

StringSet StoredSignIns::Write(Transaction& tx, const std::vector<SignIn>& sign_ins) {
  std::vector<std::string> digests;
  absl::btree_map<std::string, absl::Time> latest;
  for (const auto& [digest, user, issued_at] : sign_ins) {
    if (!digest.empty()) digests.push_back(digest);
    if (!user.empty()) latest[user] = std::max(latest[user], issued_at);
  }
  StorePostdated(tx, latest);
  return StoreProofs(tx, digests);
}

}  // namespace belfry
