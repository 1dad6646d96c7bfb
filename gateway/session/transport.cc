#include "gateway/session/transport.h"

#include <sys/socket.h>
#include <cerrno>

#include "absl/container/inlined_vector.h"

namespace belfry {

size_t Transport::Send(std::span<const std::string_view> pieces) {
  absl::InlinedVector<iovec, 64> vectors;
  size_t offered = 0;
  for (const std::string_view piece : pieces) {
    vectors.push_back({const_cast<char*>(piece.data()), piece.size()});
    offered += piece.size();
  }
  const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = vectors.size()};
  const ssize_t result = sendmsg(socket_.native_handle(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
  size_t taken = std::max<ssize_t>(result, 0);
  if (result < 0 && errno != EAGAIN && errno != EINTR) {
    // Nothing may follow bytes that were lost, whatever the fault was.
    ErrorCode ignored;
    std::ignore = socket_.shutdown(TcpSocket::shutdown_both, ignored);
    taken = offered;
  }
  if (taken == offered) {
    blocked_since_ = kNever;
  } else if (taken > 0 || blocked_since_ == kNever) {
    blocked_since_ = Clock::now();
  }
  return taken;
}

void Transport::ShutdownSend() {
  ErrorCode ignored;
  std::ignore = socket_.shutdown(TcpSocket::shutdown_send, ignored);
}

void Transport::Close(bool reset) {
  ErrorCode ignored;
  if (reset) std::ignore = socket_.set_option(TcpSocket::linger(true, 0), ignored);
  std::ignore = socket_.close(ignored);
}

}  // namespace belfry
