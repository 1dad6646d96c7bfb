#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <optional>
#include <utility>

namespace belfry {

// Limits how many of one thread's HTTP connections may be waiting for their peers, whether in a
// handshake, between requests, or while a response is written. At the limit it closes the
// connection that has waited longest, so slow peers cannot keep new ones out. Not thread-safe.
class IdleConnectionLimiter {
 public:
  // A connection's position in the queue. It is empty while the connection is not waiting.
  using Position = std::optional<std::list<std::function<void()>>::iterator>;

  // `on_close` is called for each connection that the limiter closes.
  IdleConnectionLimiter(size_t limit, std::function<void()> on_close)
      : limit_(limit), on_close_(std::move(on_close)) {}

  // Puts a connection at the back of the queue. `close` closes it, and must call Remove.
  void Add(Position& position, std::function<void()> close) {
    Remove(position);
    if (waiting_.size() >= limit_) CloseOldest();
    position = waiting_.insert(waiting_.end(), std::move(close));
  }

  void Remove(Position& position) {
    if (position) waiting_.erase(*position);
    position.reset();
  }

  // Closes the connection that has waited longest, if there is one.
  void CloseOldest() {
    if (waiting_.empty()) return;
    on_close_();
    const std::function<void()> close = waiting_.front();  // A copy, since it removes itself.
    close();
  }

 private:
  size_t limit_;
  std::function<void()> on_close_;
  std::list<std::function<void()>> waiting_;
};

}  // namespace belfry
