#include "gateway/session/transport.h"

namespace belfry {

size_t Transport::Send(std::span<const std::string_view> pieces) {
  size_t offered = 0;
  for (const std::string_view piece : pieces) offered += piece.size();
  const std::optional<size_t> sent = stream_.Send(pieces);
  const size_t taken = sent.value_or(offered);
  if (!sent) {
    // Nothing may follow bytes that were lost, whatever the fault was.
    ErrorCode ignored;
    std::ignore = stream_.socket().shutdown(TcpSocket::shutdown_both, ignored);
  }
  if (taken == offered) {
    blocked_since_ = kNever;
  } else if (taken > 0 || blocked_since_ == kNever) {
    blocked_since_ = Clock::now();
  }
  return taken;
}

Stream::Step Transport::Receive(asio::mutable_buffer space) {
  if (unread_.empty()) return stream_.Receive(space);
  const size_t copied = asio::buffer_copy(space, asio::buffer(unread_));
  unread_.erase(0, copied);
  if (unread_.empty()) unread_.shrink_to_fit();
  return {.bytes = copied};
}

void Transport::Close(bool reset) {
  ErrorCode ignored;
  if (reset) std::ignore = stream_.socket().set_option(TcpSocket::linger(true, 0), ignored);
  std::ignore = stream_.socket().close(ignored);
}

}  // namespace belfry
