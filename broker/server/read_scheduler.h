#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <list>
#include <string>

#include "absl/status/status.h"
#include "common/base/text.h"

namespace belfry {

// Decides when the requests of one method are read. A request takes up to 4 MiB while it arrives,
// and a backend that is ahead of the broker sends hundreds side by side, so only a few are read at
// once. Flow control leaves the rest with their senders, all but a window's worth of each.
//
// - Connections take turns, and each has its calls read in order.
// - A slow read gives up its place among the kMaxPromptReads, so a frozen backend delays others
//   once, by kSlowTicks at most. It still counts towards kMaxReads.
// - A stuck read is refused if a call waits for its place. Its connection may be a proxy's.
// - When the unread calls hold too much, the connection with most loses its newest.
//
// It belongs to one thread.
class ReadScheduler {
 public:
  // How often Tick must be called.
  static constexpr std::chrono::milliseconds kTick{100};
  static constexpr int kSlowTicks = 5;
  static constexpr int kStuckTicks = 100;
  static constexpr size_t kMaxPromptReads = 8;
  static constexpr size_t kMaxReads = 24;
  static constexpr size_t kMaxReadsPerConnection = 4;
  static constexpr size_t kMaxUnreadBytes = size_t{64} << 20;
  // HTTP/2's initial window: how much of a request may arrive before it is read.
  static constexpr size_t kWindowBytes = 64 << 10;

  // Takes the size of the request, or 0 if it did not arrive.
  using Done = std::function<void(size_t bytes)>;

  // None of these may call the scheduler, or `done`, before it returns.
  struct UnreadRequest {
    // Starts the read. `done` must be called once, even after `refuse`.
    std::function<void(Done done)> read;
    // Ends the call, and the read if it has begun.
    std::function<void(const absl::Status&)> refuse;
    // Whether the caller has stopped waiting.
    std::function<bool()> abandoned;
  };

  void Submit(const std::string& connection, UnreadRequest reader);
  void Tick();

 private:
  // One connection's calls.
  struct Backlog {
    // A request's size is unknown until it is read, so each is taken to be like the last.
    size_t UnreadBytes() const;

    std::string name;
    std::deque<UnreadRequest> unread;
    size_t reads = 0;
    size_t last_request_bytes = 0;
    bool in_line = false;
  };

  struct ActiveRead {
    Backlog* connection;
    std::function<void(const absl::Status&)> refuse;
    int ticks = 0;
  };

  void Finish(std::list<ActiveRead>::iterator read, size_t bytes);
  // Puts `connection` in line if it can take a turn, or forgets it if it has no calls.
  void Place(Backlog& connection);
  void StartReads();
  void Shed();
  // Runs `change`, and keeps `unread_bytes_` right.
  void Update(Backlog& connection, auto change);

  StableStringMap<Backlog> connections_;
  std::deque<Backlog*> line_;
  std::list<ActiveRead> reads_;
  size_t prompt_reads_ = 0;  // Those that are not slow yet.
  size_t unread_bytes_ = 0;
};

}  // namespace belfry
