#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <optional>

namespace belfry {

// One thread's HTTP connections that wait for their peer: in a handshake, idle, or being written
// to. Past its limit the one that has waited longest is closed, so stragglers keep nobody out.
class Lobby {
 public:
  using Place = std::optional<std::list<std::function<void()>>::iterator>;

  // `on_full` is called for each that is closed.
  Lobby(size_t limit, std::function<void()> on_full)
      : limit_(limit), on_full_(std::move(on_full)) {}

  // Goes to the back. `close` must call Leave.
  void Enter(Place& place, std::function<void()> close) {
    Leave(place);
    if (waiting_.size() >= limit_) CloseOldest();
    place = waiting_.insert(waiting_.end(), std::move(close));
  }

  void CloseOldest() {
    if (waiting_.empty()) return;
    on_full_();
    const std::function<void()> close = waiting_.front();  // A copy, since it removes itself.
    close();
  }

  void Leave(Place& place) {
    if (place) waiting_.erase(*place);
    place.reset();
  }

 private:
  size_t limit_;
  std::function<void()> on_full_;
  std::list<std::function<void()>> waiting_;
};

}  // namespace belfry
