#include "common/net/tcp_stream.h"

#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <cerrno>

#include "absl/container/inlined_vector.h"
#include "common/net/certificate.h"

namespace belfry {

namespace {

ssize_t SendPlain(int socket, std::span<const std::string_view> pieces) {
  constexpr int kFlags = MSG_DONTWAIT | MSG_NOSIGNAL;
  // The usual case, for which the kernel has less to copy and check.
  if (pieces.size() == 1) return send(socket, pieces.front().data(), pieces.front().size(), kFlags);
  absl::InlinedVector<iovec, 64> vectors;
  for (const std::string_view piece : pieces) {
    vectors.push_back({const_cast<char*>(piece.data()), piece.size()});
  }
  const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = vectors.size()};
  return sendmsg(socket, &message, kFlags);
}

}  // namespace

void TcpStream::SslDeleter::operator()(SSL* tls) const { SSL_free(tls); }

TcpStream::TcpStream(TcpSocket socket, Certificate* certificate) : socket_(std::move(socket)) {
  if (certificate == nullptr) return;
  tls_.reset(SSL_new(certificate->Current()->server.get()));
  if (!tls_) throw std::bad_alloc();
  ErrorCode ignored;
  std::ignore = socket_.native_non_blocking(true, ignored);
  SSL_set_fd(tls_.get(), socket_.native_handle());
  SSL_set_accept_state(tls_.get());
}

std::optional<size_t> TcpStream::Send(std::span<const std::string_view> pieces) {
  if (tls_) {
    // Each record is a write. Held back, several leave as one large segment, which costs less.
    const bool several = pieces.size() > 1 || pieces.front().size() > kRecordBytes;
    const auto cork = [&](int on) {
      if (several) setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_CORK, &on, sizeof(on));
    };
    cork(1);
    const std::optional<size_t> taken = SendRecords(pieces);
    cork(0);
    return taken;
  }
  const ssize_t result = SendPlain(socket_.native_handle(), pieces);
  if (result >= 0) return result;
  return errno == EAGAIN || errno == EINTR ? std::optional<size_t>(0) : std::nullopt;
}

// A record that the kernel has taken in part counts as not taken. OpenSSL keeps its remainder, and
// wants the same bytes again, in one piece.
std::optional<size_t> TcpStream::SendRecords(std::span<const std::string_view> pieces) {
  size_t taken = 0;
  std::string joined;
  for (size_t offset = 0; !pieces.empty();) {
    std::string_view record = pieces.front().substr(offset, kRecordBytes);
    if (record.size() < kRecordBytes && pieces.size() > 1) {
      joined = record;
      for (size_t i = 1; i < pieces.size() && joined.size() < kRecordBytes; ++i) {
        joined += pieces[i].substr(0, kRecordBytes - joined.size());
      }
      record = joined;
    }
    const IoResult attempt = Try(record);
    if (attempt.error) return std::nullopt;
    if (attempt.wait) break;
    taken += attempt.bytes;
    for (offset += attempt.bytes; !pieces.empty() && offset >= pieces.front().size();) {
      offset -= pieces.front().size();
      pieces = pieces.subspan(1);
    }
  }
  return taken;
}

TcpStream::IoResult TcpStream::Receive(asio::mutable_buffer space) {
  if (tls_) return Try(space);
  const ssize_t result = recv(socket_.native_handle(), space.data(), space.size(), MSG_DONTWAIT);
  if (result > 0) return {.bytes = static_cast<size_t>(result)};
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) return {.wait = TcpSocket::wait_read};
  return {asio::error::eof};
}

bool TcpStream::has_input() const { return tls_ && SSL_has_pending(tls_.get()) == 1; }

void TcpStream::ShutdownSend() {
  if (tls_ && socket_.is_open()) SSL_shutdown(tls_.get());
  ErrorCode ignored;
  std::ignore = socket_.shutdown(TcpSocket::shutdown_send, ignored);
}

TcpStream::IoResult TcpStream::Try(asio::mutable_buffer space) {
  if (!socket_.is_open()) return {asio::error::operation_aborted};
  if (space.size() == 0) return {};
  ERR_clear_error();
  size_t bytes = 0;
  const int result = SSL_read_ex(tls_.get(), space.data(), space.size(), &bytes);
  return ToIoResult(result, bytes);
}

TcpStream::IoResult TcpStream::Try(std::string_view record) {
  if (!socket_.is_open()) return {asio::error::operation_aborted};
  if (record.empty()) return {};
  ERR_clear_error();
  size_t bytes = 0;
  const int result = SSL_write_ex(tls_.get(), record.data(), record.size(), &bytes);
  return ToIoResult(result, bytes);
}

TcpStream::IoResult TcpStream::ToIoResult(int result, size_t bytes) {
  switch (SSL_get_error(tls_.get(), result)) {
    case SSL_ERROR_NONE:
      return {.bytes = bytes};
    case SSL_ERROR_WANT_READ:
      return {.wait = TcpSocket::wait_read};
    case SSL_ERROR_WANT_WRITE:
      return {.wait = TcpSocket::wait_write};
    case SSL_ERROR_ZERO_RETURN:
      return {asio::error::eof};
    default:
      return {asio::error::connection_reset};
  }
}

}  // namespace belfry
