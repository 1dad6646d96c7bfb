#include "gateway/http/unsent_response_limiter.h"

namespace belfry {

bool UnsentResponseLimiter::Reserve(const std::string& user, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  size_t& held = by_user_[user];
  if (held >= kMaxPerUser) return false;
  held += bytes;
  return true;
}

void UnsentResponseLimiter::Release(const std::string& user, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  size_t& held = by_user_[user];
  held -= bytes;
  if (held == 0) by_user_.erase(user);
}

}  // namespace belfry
