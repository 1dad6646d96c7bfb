#include "gateway/auth/key_cache.h"

#include <spdlog/spdlog.h>
#include <utility>

#include "common/base/text.h"
#include "common/net/http_client.h"

namespace belfry {
namespace {

using std::chrono::seconds;

constexpr seconds kMinFetchInterval{1};
constexpr seconds kRetryPause{10};
constexpr std::chrono::minutes kUsualPause{5};
constexpr std::chrono::hours kStaleAfter{24};

std::string DescribeFetch(const KeySource& source, const absl::StatusOr<KeyCache::Keys>& keys) {
  return keys.ok()
             ? fmt::format("{} has {}", source.name(), (*keys)->Describe())
             : fmt::format("cannot fetch {}: {}", source.name(), Std(keys.status().message()));
}

}  // namespace

KeyCache::KeyCache(KeySource source)
    : source_(std::move(source)), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

KeyCache::Keys KeyCache::Cached() const {
  const std::scoped_lock lock(mutex_);
  if (keys_ && Clock::now() - fetched_at_ < kStaleAfter) return keys_;
  return std::make_shared<KeySet>();
}

absl::Status KeyCache::Readiness() const {
  const std::scoped_lock lock(mutex_);
  if (keys_) return absl::OkStatus();
  return absl::UnavailableError("no keys from the identity provider yet; " + last_outcome_);
}

void KeyCache::Refresh(Done done) {
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(std::move(done));
  wake_.notify_one();
}

void KeyCache::Stop() {
  thread_ = {};
  waiting_.clear();
}

void KeyCache::Run(const std::stop_token& stop) {
  HttpClient http(stop);
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const Time start = Clock::now();
    const std::vector<Done> served = std::exchange(waiting_, {});
    lock.unlock();
    const absl::StatusOr<KeySet> fetched = KeySet::Fetch(source_, http);
    absl::StatusOr<Keys> keys;
    fetched.ok() ? keys = std::make_shared<KeySet>(*fetched) : keys = fetched.status();
    lock.lock();
    if (const std::string line = DescribeFetch(source_, keys);
        std::exchange(last_outcome_, line) != line) {
      spdlog::log(keys.ok() && !(*keys)->empty() ? spdlog::level::info : spdlog::level::warn, line);
    }
    if (keys.ok()) {
      keys_ = *keys;
      fetched_at_ = start;
    }
    for (const Done& done : served) done(keys);
    wake_.wait_until(lock, stop, start + kMinFetchInterval, [] { return false; });
    wake_.wait_until(lock, stop, start + (keys.ok() ? kUsualPause : kRetryPause),
                     [this] { return !waiting_.empty() || !keys_; });
  }
}

}  // namespace belfry
