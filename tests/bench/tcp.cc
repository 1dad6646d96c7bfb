#include "tests/bench/tcp.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <unistd.h>
#include <array>
#include <stdexcept>
#include <system_error>

namespace belfry::bench {
namespace {

template <typename Result>
Result Checked(Result result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

}  // namespace

size_t Count(std::string_view text, std::string_view marker) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(marker, at)) != std::string_view::npos; ++at) ++count;
  return count;
}

Tcp::Tcp(std::string address) : fd_(Checked(socket(AF_INET, SOCK_STREAM, 0), "socket")) {
  constexpr std::string_view kTls = "tls://";
  const bool tls = address.starts_with(kTls);
  if (tls) address.erase(0, kTls.size());
  const size_t colon = address.find(':');
  sockaddr_in to{.sin_family = AF_INET, .sin_port = htons(std::stoi(address.substr(colon + 1)))};
  if (!address.starts_with("127.") ||
      inet_pton(AF_INET, address.substr(0, colon).c_str(), &to.sin_addr) != 1) {
    throw std::invalid_argument(address + " is not a loopback address");
  }
  const int on = 1;
  const timeval patience{.tv_sec = 20};
  setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  setsockopt(fd_, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
  // With an address of its own, a process does not search for a port among the others' sockets.
  const sockaddr_in from{.sin_family = AF_INET, .sin_addr = {htonl(0x7F800000 | getpid())}};
  setsockopt(fd_, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof(on));
  Checked(bind(fd_, reinterpret_cast<const sockaddr*>(&from), sizeof(from)), "bind");
  Checked(connect(fd_, reinterpret_cast<const sockaddr*>(&to), sizeof(to)), "connect");
  if (!tls) return;
  static SSL_CTX* const context = SSL_CTX_new(TLS_client_method());
  tls_ = SSL_new(context);
  SSL_set_fd(tls_, fd_);
  // The same cipher for every peer, and the one that browsers ask for first.
  SSL_set_ciphersuites(tls_, "TLS_AES_128_GCM_SHA256");
  SSL_set_read_ahead(tls_, 1);
  SSL_set_default_read_buffer_len(tls_, 64 << 10);
  if (SSL_connect(tls_) != 1) throw std::runtime_error("no TLS handshake");
}

Tcp::~Tcp() {
  // A reset leaves no port waiting, which tens of thousands of sockets a run would use up.
  const linger reset{.l_onoff = 1, .l_linger = 0};
  setsockopt(fd_, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
  close(fd_);
  SSL_free(tls_);
}

void Tcp::Write(std::string_view bytes) const {
  while (!bytes.empty()) {
    bytes.remove_prefix(Checked(tls_ ? SSL_write(tls_, bytes.data(), static_cast<int>(bytes.size()))
                                     : send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL),
                                "send"));
  }
}

size_t Tcp::Read(char* space, size_t size) const {
  if (!tls_) return std::max<ssize_t>(0, recv(fd_, space, std::min<size_t>(size, 512 << 10), 0));
  // What OpenSSL has read ahead would wake no poll.
  size_t total = 0;
  for (size_t bytes = 0; (total == 0 || SSL_has_pending(tls_) == 1) &&
                         SSL_read_ex(tls_, space + total, size - total, &bytes) == 1;) {
    total += bytes;
  }
  return total;
}

std::string Tcp::ReadUntil(std::string_view marker, size_t times) const {
  std::string text;
  while (Count(text, marker) < times) {
    std::array<char, 4096> chunk{};
    const size_t bytes = Read(chunk.data(), chunk.size());
    if (bytes == 0) throw std::runtime_error(fmt::format("expected {}, got: {}", marker, text));
    text.append(chunk.data(), bytes);
  }
  return text;
}

void Tcp::RequestUpgrade(std::string_view path, std::string_view headers) const {
  Write(fmt::format(
      "GET {} HTTP/1.1\r\nHost: bench\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
      "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n{}\r\n",
      path, headers));
}

void Tcp::AwaitUpgrade() const {
  const std::string answer = ReadUntil("\r\n\r\n");
  if (!answer.starts_with("HTTP/1.1 101")) throw std::runtime_error("no upgrade: " + answer);
}

void Tcp::WriteMessage(std::string_view payload, bool binary) const {
  const size_t size = payload.size();
  const int extra = size < 126 ? 0 : size <= 0xFFFF ? 2 : 8;
  std::string frame{static_cast<char>(binary ? 0x82 : 0x81),
                    static_cast<char>(0x80 | (extra == 0   ? size
                                              : extra == 2 ? 126
                                                           : 127))};
  for (int byte = extra - 1; byte >= 0; --byte) frame += static_cast<char>(size >> (8 * byte));
  frame.append(4, '\0');  // A mask of zeros leaves the payload as it is.
  Write(frame.append(payload));
}

}  // namespace belfry::bench
