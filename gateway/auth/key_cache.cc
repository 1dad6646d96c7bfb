#include "gateway/auth/key_cache.h"

#include <spdlog/spdlog.h>
#include <boost/json/parse.hpp>
#include <utility>

#include "common/base/text.h"
#include "common/net/http_client.h"

namespace belfry {
namespace {

namespace json = boost::json;

using std::chrono::seconds;

constexpr seconds kTimeout{3};
constexpr seconds kMinFetchInterval{1};
constexpr seconds kRetryPause{10};
constexpr std::chrono::minutes kUsualPause{5};
constexpr std::chrono::hours kStaleAfter{24};

// Keys of other kinds are passed over. An empty set is an answer: the provider has withdrawn all.
absl::StatusOr<KeyCache::Keys> Parse(const absl::StatusOr<std::string>& body) {
  if (!body.ok()) return body.status();
  json::error_code error;
  const json::value set = json::parse(*body, error);
  const json::value* listed = set.find_pointer("/keys", error);
  if (listed == nullptr || !listed->is_array()) {
    return absl::UnavailableError(
        "the answer is not a key set; the URL is the provider's jwks_uri");
  }
  auto keys = std::make_shared<std::vector<VerifyingKey>>();
  for (const json::value& jwk : listed->get_array()) {
    if (auto key = VerifyingKey::FromJwk(jwk)) keys->push_back(*std::move(key));
  }
  return keys;
}

std::string Describe(const absl::StatusOr<KeyCache::Keys>& keys) {
  if (!keys.ok()) return fmt::format("cannot fetch JWKS_URL: {}", Std(keys.status().message()));
  return fmt::format("JWKS_URL has {} keys for RS256 or ES256", (*keys)->size());
}

}  // namespace

KeyCache::KeyCache(std::string url)
    : url_(std::move(url)), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

KeyCache::Keys KeyCache::Cached() const {
  const std::scoped_lock lock(mutex_);
  if (keys_ && Clock::now() - fetched_at_ < kStaleAfter) return keys_;
  return std::make_shared<std::vector<VerifyingKey>>();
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
    const absl::StatusOr<Keys> keys =
        Parse(http.Fetch({.url = url_, .timeout = kTimeout, .obey_proxy_variables = true}));
    lock.lock();
    if (const std::string line = Describe(keys); std::exchange(last_outcome_, line) != line) {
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
