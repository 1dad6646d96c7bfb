#pragma once

#include <span>
#include <string_view>

#include "absl/strings/cord.h"

namespace belfry {

// Queues the bytes that one socket's kernel buffer has refused, up to a limit. It keeps copies, so
// a slow socket never pins the buffers that it shares with other sockets.
//
// Events are refused once they would pass the limit, and from then on until Resume. Other frames
// are never refused. Past the limit they use up a small reserve, after which the mailbox is
// exhausted and its socket must be closed.
class Mailbox {
 public:
  static constexpr size_t kReserveBytes = size_t{64} << 10;

  class ByteSink {
   public:
    // Sends without blocking, and returns how many bytes were taken.
    virtual size_t Send(std::span<const std::string_view> pieces) = 0;

   protected:
    ~ByteSink() = default;
  };

  // The mailbox keeps its size added to `total`, which all of a worker's mailboxes share.
  Mailbox(ByteSink& sink, size_t limit, size_t& total)
      : sink_(sink), limit_(limit), total_(total) {}

  // Returns whether `bytes` of frames that include events may be written now. An empty mailbox
  // takes any amount, so that no event is too large to deliver.
  bool Admit(size_t bytes);
  // These send what the sink takes, and queue the rest. The first is for frames that Admit has
  // agreed to, and the second for frames that must not be dropped.
  void WriteAdmitted(std::string_view frames);
  void WriteReserved(std::string_view frames);

  // Sends as much of the backlog as the sink takes.
  void Flush();
  void Discard();
  void Resume() { overflowed_ = false; }

  bool empty() const { return backlog_.empty(); }
  size_t size() const { return backlog_.size(); }
  bool overflowed() const { return overflowed_; }
  bool exhausted() const { return reserve_used_ > kReserveBytes; }

 private:
  bool Fits(size_t bytes) const { return empty() || backlog_.size() + bytes <= limit_; }

  ByteSink& sink_;
  size_t limit_;
  size_t& total_;
  absl::Cord backlog_;
  size_t reserve_used_ = 0;
  bool overflowed_ = false;
};

}  // namespace belfry
