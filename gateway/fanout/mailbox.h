#pragma once

#include <span>
#include <string_view>

#include "absl/strings/cord.h"

namespace belfry {

// The bytes that one socket's kernel buffer has refused, and the rules for how many there may be.
// It keeps copies, so a slow socket never pins the buffers that it shares with others.
//
// Events are refused once they would pass the limit, and from then on until Resume. Other frames
// are never refused, but past the limit they use up a small reserve, and then the socket must go.
class Mailbox {
 public:
  static constexpr size_t kReserveBytes = size_t{64} << 10;

  class Sink {
   public:
    // Never blocks. Returns how many bytes it took.
    virtual size_t Send(std::span<const std::string_view> pieces) = 0;

   protected:
    ~Sink() = default;
  };

  // What it holds is also counted in `total`, until Discard.
  Mailbox(Sink& sink, size_t limit, size_t& total) : sink_(sink), limit_(limit), total_(total) {}

  // Whether `bytes` of frames that include events may be written now. An empty mailbox takes any
  // amount, so that no event is too large to deliver.
  bool Admit(size_t bytes);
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

  Sink& sink_;
  size_t limit_;
  size_t& total_;
  absl::Cord backlog_;
  size_t reserve_used_ = 0;
  bool overflowed_ = false;
};

}  // namespace belfry
