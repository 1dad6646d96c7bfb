#include "gateway/fanout/mailbox.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "common/base/text.h"

namespace belfry {

bool Mailbox::Admit(size_t bytes) {
  if (overflowed_) return false;
  // The kernel reports a socket writable only once a third of its buffer is free, so ask it.
  if (!Fits(bytes)) Flush();
  overflowed_ = !Fits(bytes);
  return !overflowed_;
}

void Mailbox::WriteAdmitted(std::string_view frames) {
  if (empty()) frames.remove_prefix(sink_.Send({&frames, 1}));
  if (frames.empty()) return;
  backlog_.Append(Absl(frames));
  total_ += frames.size();
}

void Mailbox::WriteReserved(std::string_view frames) {
  WriteAdmitted(frames);
  if (backlog_.size() > limit_) reserve_used_ += std::min(frames.size(), backlog_.size() - limit_);
}

void Mailbox::Flush() {
  constexpr size_t kPiecesPerSend = 64;
  while (!empty()) {
    absl::InlinedVector<std::string_view, kPiecesPerSend> pieces;
    size_t offered = 0;
    for (const absl::string_view chunk : backlog_.Chunks()) {
      offered += pieces.emplace_back(Std(chunk)).size();
      if (pieces.size() == kPiecesPerSend) break;
    }
    const size_t taken = sink_.Send(pieces);
    backlog_.RemovePrefix(taken);
    total_ -= taken;
    if (taken < offered) break;
  }
  if (backlog_.size() <= limit_) reserve_used_ = 0;
}

void Mailbox::Discard() {
  total_ -= backlog_.size();
  backlog_.Clear();
}

}  // namespace belfry
