#include "gateway/http/unsent_bytes.h"

namespace belfry {

std::shared_ptr<void> UnsentBytes::Reserve(const std::string& user, size_t bytes) {
  {
    const std::lock_guard lock(counts_->mutex);
    size_t& held = counts_->by_user[user];
    if (held >= kMaxPerUser) return nullptr;
    held += bytes;
  }
  return {counts_.get(), [counts = counts_, user, bytes](void*) {
            const std::lock_guard lock(counts->mutex);
            counts->by_user[user] -= bytes;
            if (counts->by_user[user] == 0) counts->by_user.erase(user);
          }};
}

}  // namespace belfry
