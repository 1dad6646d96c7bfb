#include "broker/auth/cut_off_cache.h"

#include <gtest/gtest.h>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "common/base/clock.h"
#include "common/protocol/principal.h"

namespace belfry {
namespace {

// A table of cut-offs whose readings take their snapshot at once, and end when the test says so.
struct CutOffTable {
  void Store(const CutOff& cut_off) {
    for (const auto& [key, times] : RowsOf(cut_off)) rows[{key.user, key.scope}].Merge(times);
  }

  CutOffCache::Reader Reader() {
    return [this](const std::vector<CutOffKey>& keys, const CutOffCache::OnRows& done) {
      std::vector<CutOffRow> found;
      for (const CutOffKey& key : keys) {
        const auto row = rows.find({key.user, key.scope});
        if (row != rows.end()) found.push_back({key, row->second});
      }
      end_reading = [done, found](bool ok) {
        ok ? done(found) : done(absl::UnavailableError("down"));
      };
    };
  }

  void EndReading(bool ok) {
    if (end_reading) std::exchange(end_reading, nullptr)(ok);
  }

  std::map<std::pair<std::string, std::string>, CutOffTimes> rows;
  std::function<void(bool ok)> end_reading;
};

CutOff CutOffAt(int64_t second, const std::string& user) {
  CutOff cut_off;
  cut_off.set_user(user);
  cut_off.mutable_moment()->set_seconds(second);
  return cut_off;
}

v1::Principal SignedInAt(int64_t second, const std::string& user, const std::string& session) {
  v1::Principal who;
  who.set_user(user);
  who.mutable_signed_in_at()->set_seconds(second);
  who.mutable_details()->set_session(session);
  EXPECT_TRUE(SetTenants(who, {"t"}).ok());
  return who;
}

TEST(CutOffCacheTest, AgreesWithEveryCutOffEverMadeOrSaysThatItDoesNotKnow) {
  constexpr size_t kKeysPerGeneration = 12;
  for (int seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const auto name = [&](unsigned count) { return std::to_string(random() % count); };
    CutOffTable table;
    CutOffCache cache(table.Reader(), kKeysPerGeneration);
    std::vector<CutOff> made;
    int judged = 0;
    const auto check = [&](const v1::Principal& who) {
      bool ended = false;
      bool in_tenant = true;
      for (const CutOff& cut_off : made) {
        if (cut_off.user() != who.user()) continue;
        const bool older = who.signed_in_at().seconds() < cut_off.moment().seconds();
        const std::string& session = who.details().session();
        if (!cut_off.tenant().empty()) {
          in_tenant &= !older;
        } else {
          ended |=
              cut_off.session().empty() || session.empty() ? older : session == cut_off.session();
        }
      }
      const CutOffCache::Standing standing = cache.Judge(who);
      if (standing == CutOffCache::Standing::kUnknown) return;
      ++judged;
      ASSERT_EQ(standing == CutOffCache::Standing::kEnded, ended) << "seed " << seed;
      if (ended) return;
      ASSERT_EQ(HasTenant(cache.WithoutLostTenants(who), "t"), in_tenant) << "seed " << seed;
    };
    for (int64_t now = 100; now < 2000; ++now) {
      if (random() % 4 == 0) {
        CutOff& cut_off = made.emplace_back(CutOffAt(now, name(12)));
        if (const unsigned kind = random() % 5; kind == 0) {
          cut_off.set_tenant("t");
        } else if (kind > 1) {
          cut_off.set_session(name(100));
        }
        table.Store(cut_off);
        // A broker that has lost its lease misses cut-offs.
        random() % 50 == 0 ? cache.Restart(std::nullopt) : cache.Add(cut_off);
      }
      const v1::Principal who = SignedInAt(now - static_cast<int64_t>(random() % 90), name(12),
                                           random() % 3 == 0 ? "" : name(100));
      cache.Load(who, [&check, who] { check(who); });
      if (random() % 3 != 0) table.EndReading(/*ok=*/random() % 20 != 0);
      ASSERT_LE(cache.size(), 2 * kKeysPerGeneration);
    }
    EXPECT_GT(judged, 500);
  }
}

TEST(CutOffCacheTest, ReadsNothingWhileEveryCutOffFits) {
  CutOffTable table;
  CutOffCache cache(table.Reader(), /*keys_per_generation=*/10);
  cache.Restart(RowsOf(CutOffAt(5, "stored")));
  for (int i = 0; i < 19; ++i) cache.Add(CutOffAt(5, std::to_string(i)));
  EXPECT_EQ(cache.Judge(SignedInAt(4, "stranger", "")), CutOffCache::Standing::kValid);
  cache.Add(CutOffAt(5, "one too many"));
  EXPECT_EQ(cache.Judge(SignedInAt(4, "stranger", "")), CutOffCache::Standing::kUnknown);
  EXPECT_EQ(cache.reads(), 0);
}

TEST(CutOffCacheTest, SignInsThatArriveDuringAReadingShareTheNext) {
  CutOffTable table;
  CutOffCache cache(table.Reader());
  cache.Restart(std::nullopt);
  int loaded = 0;
  for (int i = 0; i < 100; ++i) cache.Load(SignedInAt(1, std::to_string(i), ""), [&] { ++loaded; });
  table.EndReading(/*ok=*/true);
  table.EndReading(/*ok=*/true);
  EXPECT_EQ(loaded, 100);
  EXPECT_EQ(cache.reads(), 2);
}

TEST(CutOffCacheTest, ForgetsNothingWithoutADatabase) {
  CutOffCache cache(nullptr, /*keys_per_generation=*/2);
  for (int i = 0; i < 10; ++i) cache.Add(CutOffAt(5, std::to_string(i)));
  EXPECT_EQ(cache.Judge(SignedInAt(4, "0", "")), CutOffCache::Standing::kEnded);
  EXPECT_EQ(cache.Judge(SignedInAt(5, "0", "")), CutOffCache::Standing::kValid);
}

}  // namespace
}  // namespace belfry
