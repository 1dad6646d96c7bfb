// The rules:
//
// 1. A key's times only grow, so rows and new cut-offs may be merged in any order.
// 2. Every cut-off that is made after a lease was taken is added here after its commit. So an entry
//    that has existed since before a reading began is right from the end of that reading on. One
//    that was dropped meanwhile may have lost such a cut-off, and stays unread.
// 3. A session's row becomes part of its user's after 30 days, and no broker is told. So a reading
//    takes all keys of a sign-in, the user's included, from one snapshot.
// 4. Using an entry makes it young. When the young generation is full, the old one is dropped.

#include "broker/auth/cut_off_cache.h"

#include <cstring>
#include <utility>

#include "common/base/digest.h"
#include "common/protocol/principal.h"

namespace belfry {
namespace {

constexpr size_t kKeysPerReading = 2000;

std::vector<CutOffKey> KeysOf(const v1::Principal& who) {
  std::vector keys{CutOffKey::OfUser(who.user()),
                   CutOffKey::OfSession(who.user(), who.details().session())};
  for (const std::string& tenant : who.details().tenants()) {
    keys.push_back(CutOffKey::OfTenant(who.user(), tenant));
  }
  return keys;
}

}  // namespace

void CutOffCache::Add(const CutOff& cut_off) {
  for (const auto& [key, times] : RowsOf(cut_off)) FindOrAdd(key).times.Merge(times);
}

void CutOffCache::Restart(const std::optional<std::vector<CutOffRow>>& stored) {
  for (auto* generation : {&young_, &old_}) {
    for (auto& [digest, entry] : *generation) entry.stage = Entry::Stage::kUnread;
  }
  complete_ = stored.has_value();
  if (!stored) return;
  for (const auto& [key, times] : *stored) FindOrAdd(key).times.Merge(times);
}

// Judging.

CutOffCache::Standing CutOffCache::Judge(const v1::Principal& who) {
  if (IsGuest(who) || (complete_ && size() == 0)) return Standing::kValid;
  bool sure = true;
  if (TimesOf(CutOffKey::OfUser(who.user()), sure).Follows(who) ||
      TimesOf(CutOffKey::OfSession(who.user(), who.details().session()), sure).EndsSessionOf(who)) {
    return Standing::kEnded;
  }
  for (const std::string& tenant : who.details().tenants()) {
    if (complete_ || !sure) break;
    TimesOf(CutOffKey::OfTenant(who.user(), tenant), sure);
  }
  return sure ? Standing::kValid : Standing::kUnknown;
}

v1::Principal CutOffCache::WithoutLostTenants(v1::Principal who) {
  if (complete_ && size() == 0) return who;
  std::vector<std::string> lost;
  for (const std::string& tenant : who.details().tenants()) {
    bool sure = true;
    if (TimesOf(CutOffKey::OfTenant(who.user(), tenant), sure).Follows(who) || !sure) {
      lost.push_back(tenant);
    }
  }
  for (const std::string& tenant : lost) DropTenant(who, tenant);
  return who;
}

CutOffTimes CutOffCache::TimesOf(const CutOffKey& key, bool& sure) {
  const Entry* entry = Find(DigestOf(key));
  sure &= complete_ || (entry != nullptr && entry->stage == Entry::Stage::kRead);
  return entry == nullptr ? CutOffTimes() : entry->times;
}

// Reading.

void CutOffCache::Load(const v1::Principal& who, std::function<void()> done) {
  if (complete_ || Judge(who) != Standing::kUnknown) return done();
  waiting_.push_back({KeysOf(who), std::move(done)});
  ReadWaiting();
}

void CutOffCache::ReadWaiting() {
  if (waiting_.empty() || std::exchange(reading_, true)) return;
  std::vector<CutOffKey> keys;
  size_t served = 0;
  for (; served < waiting_.size() && keys.size() < kKeysPerReading; ++served) {
    keys.insert(keys.end(), waiting_[served].keys.begin(), waiting_[served].keys.end());
  }
  for (const CutOffKey& key : keys) {
    Entry& entry = FindOrAdd(key);
    if (entry.stage == Entry::Stage::kUnread) entry.stage = Entry::Stage::kBeingRead;
  }
  ++reads_;
  reader_(keys, [this, keys, served](const absl::StatusOr<std::vector<CutOffRow>>& rows) {
    if (rows.ok()) OnRead(keys, *rows);
    // After a failure, nobody waits for the database to fail again.
    for (size_t left = rows.ok() ? served : waiting_.size(); left > 0; --left) {
      const std::function<void()> done = std::move(waiting_.front().done);
      waiting_.pop_front();
      done();
    }
    reading_ = false;
    ReadWaiting();
  });
}

void CutOffCache::OnRead(const std::vector<CutOffKey>& keys, const std::vector<CutOffRow>& rows) {
  for (const auto& [key, times] : rows) FindOrAdd(key).times.Merge(times);
  for (const CutOffKey& key : keys) {
    Entry* entry = Find(DigestOf(key));
    if (entry != nullptr && entry->stage == Entry::Stage::kBeingRead) {
      entry->stage = Entry::Stage::kRead;
    }
  }
}

// The two generations.

// Users may choose their ids, so the hash must withstand a search for collisions.
CutOffCache::Digest CutOffCache::DigestOf(const CutOffKey& key) {
  Digest digest;
  std::memcpy(digest.data(), Sha256(key.user + '\n' + key.scope).data(), sizeof(digest));
  return digest;
}

CutOffCache::Entry* CutOffCache::Find(const Digest& digest) {
  if (const auto found = young_.find(digest); found != young_.end()) return &found->second;
  const auto aged = old_.extract(digest);
  return aged.empty() ? nullptr : &AddYoung(digest, aged.mapped());
}

CutOffCache::Entry& CutOffCache::FindOrAdd(const CutOffKey& key) {
  const Digest digest = DigestOf(key);
  Entry* found = Find(digest);
  return found == nullptr ? AddYoung(digest, {}) : *found;
}

CutOffCache::Entry& CutOffCache::AddYoung(const Digest& digest, Entry entry) {
  if (reader_ && young_.size() >= keys_per_generation_) {
    complete_ &= old_.empty();
    old_ = std::exchange(young_, {});
    young_.reserve(keys_per_generation_);
  }
  return young_[digest] = entry;
}

}  // namespace belfry
