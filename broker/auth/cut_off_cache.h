#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"
#include "broker/auth/cut_off.h"

namespace belfry {

// Says whether a cut-off has ended a user's credentials, in bounded memory. While all stored
// cut-offs fit, it never asks the database. After that it keeps those that were used last, and
// reads the others when a sign-in needs them. cut_off_cache.cc opens with the rules.
class CutOffCache {
 public:
  // The cache holds two generations of this many keys, in 13 MB. It fills a hash table of 2^17
  // slots.
  static constexpr size_t kKeysPerGeneration = 114'688;

  using OnRows = std::function<void(const absl::StatusOr<std::vector<CutOffRow>>&)>;
  // Gives the stored rows of those keys that have one, from one snapshot, and does so later.
  using Reader = std::function<void(const std::vector<CutOffKey>&, const OnRows&)>;

  enum class Standing : uint8_t { kValid, kEnded, kUnknown };

  // Without a reader this is the only record, so it forgets nothing and has no bound.
  explicit CutOffCache(Reader reader, size_t keys_per_generation = kKeysPerGeneration)
      : reader_(std::move(reader)), keys_per_generation_(keys_per_generation) {}

  void Add(const CutOff& cut_off);
  // Call this with each new lease, since cut-offs may have been missed before it. `stored` has
  // every stored row, or nothing if there are too many.
  void Restart(const std::optional<std::vector<CutOffRow>>& stored);

  // It is kUnknown if rows must be read first.
  Standing Judge(const v1::Principal& who);
  // Reads the rows that Judge lacks, and then calls `done`: at once, if it lacks none. Judge may
  // still be unable to say, if the database has failed.
  void Load(const v1::Principal& who, std::function<void()> done);
  // Returns `who` without the tenants that have removed the user. Judge must have just said kValid.
  v1::Principal WithoutLostTenants(v1::Principal who);

  // While the log of removals is not current, other brokers may make cut-offs that this one lacks.
  bool current() const { return current_; }
  void set_current(bool current) { current_ = current; }

  size_t size() const { return young_.size() + old_.size(); }
  uint64_t reads() const { return reads_; }

 private:
  using Digest = std::array<uint64_t, 2>;

  struct Entry {
    enum class Stage : uint8_t { kUnread, kBeingRead, kRead };

    CutOffTimes times;
    Stage stage = Stage::kUnread;
  };

  struct Waiter {
    std::vector<CutOffKey> keys;
    std::function<void()> done;
  };

  static Digest DigestOf(const CutOffKey& key);
  // Both make the entry young, and what they return is valid until the next call of either.
  Entry* Find(const Digest& digest);
  Entry& FindOrAdd(const CutOffKey& key);
  Entry& AddYoung(const Digest& digest, Entry entry);
  // What is known of a key. It clears `sure` if the database may have more.
  CutOffTimes TimesOf(const CutOffKey& key, bool& sure);

  void ReadWaiting();
  void OnRead(const std::vector<CutOffKey>& keys, const std::vector<CutOffRow>& rows);

  const Reader reader_;
  const size_t keys_per_generation_;
  absl::flat_hash_map<Digest, Entry> young_;
  absl::flat_hash_map<Digest, Entry> old_;
  bool complete_ = true;  // It has every stored cut-off.
  bool current_ = true;
  std::deque<Waiter> waiting_;
  bool reading_ = false;
  uint64_t reads_ = 0;
};

}  // namespace belfry
