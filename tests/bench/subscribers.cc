#include "tests/bench/subscribers.h"

#include <openssl/hmac.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <array>
#include <charconv>
#include <ctime>
#include <stdexcept>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"

namespace belfry::bench {
namespace {

constexpr size_t kBufferBytes = size_t{8} << 20;
constexpr size_t kReadBytes = size_t{512} << 10;

std::string AdminToken(const std::string& secret, uint32_t user) {
  const std::string text =
      absl::WebSafeBase64Escape(R"({"alg":"HS256"})") + "." +
      absl::WebSafeBase64Escape(
          fmt::format(R"({{"sub":"00000000-0000-4000-8000-{:012}","role":"admin","exp":{}}})", user,
                      std::time(nullptr) + 3600));
  std::string signature(32, '\0');
  HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(),
       reinterpret_cast<unsigned char*>(signature.data()), nullptr);
  return text + "." + absl::WebSafeBase64Escape(signature);
}

}  // namespace

Subscribers::Subscribers(const Workload& workload)
    : workload_(workload), epoll_(epoll_create1(0)), buffer_(kBufferBytes) {
  const std::vector<std::string> gateways = absl::StrSplit(workload.subscribe_at, ',');
  for (uint32_t i = 0; i < workload.sockets(); ++i) {
    Socket& socket =
        sockets_.emplace_back(gateways[i / workload.topics % gateways.size()], i % workload.topics);
    if (workload.source == Source::kMembers) socket.rounds.resize(workload.sockets_per_topic);
    SignIn(socket, i);
    epoll_event interest{.events = EPOLLIN, .data = {.ptr = &socket}};
    epoll_ctl(epoll_, EPOLL_CTL_ADD, socket.tcp.fd(), &interest);
  }
}

Subscribers::~Subscribers() { close(epoll_); }

void Subscribers::SignIn(const Socket& socket, uint32_t index) const {
  const std::string topic = workload_.TopicName(index);
  if (workload_.peer == Peer::kNats) {
    socket.tcp.OpenWebSocket("/");
    socket.tcp.WriteMessage(
        fmt::format("CONNECT {{\"verbose\":false}}\r\nSUB {} 1\r\nPING\r\n", topic), true);
    socket.tcp.ReadUntil("PONG\r\n");
    return;
  }
  socket.tcp.OpenWebSocket("/api/rt/ws", fmt::format("Authorization: Bearer {}\r\n",
                                                     AdminToken(workload_.jwt_secret, index)));
  if (workload_.source == Source::kPresence) return;
  Subscribe(index);
  socket.tcp.ReadUntil(R"("subscribed")");
}

void Subscribers::Subscribe(uint32_t socket) const {
  Send(
      socket,
      fmt::format(R"({{"jsonrpc":"2.0","id":1,"method":"rt.subscribe","params":{{"topic":"{}"}}}})",
                  workload_.TopicName(socket)));
}

bool Subscribers::Poll(std::chrono::milliseconds patience) {
  std::array<epoll_event, 256> ready{};
  const int count =
      epoll_wait(epoll_, ready.data(), ready.size(), static_cast<int>(patience.count()));
  for (int i = 0; i < count; ++i) Read(*static_cast<Socket*>(ready.at(i).data.ptr));
  return count > 0;
}

void Subscribers::Read(Socket& socket) {
  const size_t kept = socket.partial_frame.copy(buffer_.data(), kBufferBytes - kReadBytes);
  const size_t bytes = socket.tcp.Read(buffer_.data() + kept, kBufferBytes - kept);
  if (bytes == 0) throw std::runtime_error("a socket was closed");
  socket.partial_frame = TakeFrames(socket, {buffer_.data(), kept + bytes});
}

std::string_view Subscribers::TakeFrames(Socket& socket, std::string_view bytes) {
  const auto byte = [&](size_t at) -> size_t { return static_cast<uint8_t>(bytes[at]); };
  while (bytes.size() >= 2) {
    const size_t header = byte(1) < 126 ? 2 : byte(1) == 126 ? 4 : 10;
    if (bytes.size() < header) break;
    size_t length = header == 2 ? byte(1) : 0;
    for (size_t at = 2; at < header; ++at) length = length << 8 | byte(at);
    if (bytes.size() < header + length) break;
    const std::string_view payload(bytes.data() + header, length);
    const size_t opcode = byte(0) & 0x0F;
    bytes.remove_prefix(header + length);

    if (opcode == 0x8) throw std::runtime_error(fmt::format("closed: {}", payload.substr(2)));
    if (opcode == 0x9) {
      socket.tcp.Write({"\x8A\x80\0\0\0\0", 6});
    } else if (workload_.peer == Peer::kNats) {
      socket.partial_nats = std::string(TakeNats(socket, socket.partial_nats.append(payload)));
    } else {
      Check(socket, payload);
    }
  }
  return bytes;
}

std::string_view Subscribers::TakeNats(Socket& socket, std::string_view bytes) {
  for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos;) {
    size_t next = end + 1;
    if (bytes.starts_with("MSG ")) {
      size_t length = 0;
      std::from_chars(bytes.data() + bytes.rfind(' ', end) + 1, bytes.data() + end, length);
      if (bytes.size() < next + length + 2) break;
      Check(socket, bytes.substr(next, length));
      next += length + 2;
    }
    bytes.remove_prefix(next);
  }
  return bytes;
}

void Subscribers::Check(Socket& socket, std::string_view message) {
  ++delivered_;
  if (workload_.source == Source::kPresence) return;
  // Every message of a run has the same layout.
  if (stamp_offset_ == 0) {
    stamp_offset_ = message.find(Workload::kStampKey) + Workload::kStampKey.size();
  }
  if (message.size() >= std::max(workload_.body_bytes, stamp_offset_ + sizeof(uint64_t))) {
    uint32_t expected = std::exchange(socket.expected, socket.expected + workload_.topics);
    if (workload_.source == Source::kMembers) {
      const uint32_t member = (message[stamp_offset_] - 'a') | (message[stamp_offset_ + 1] - 'a')
                                                                   << 4;
      expected = socket.rounds.at(member)++ * Workload::kMaxMembers + member;
    }
    const uint64_t stamp = Workload::Stamp(expected);
    if (std::memcmp(message.data() + stamp_offset_, &stamp, sizeof(stamp)) == 0) return;
  }
  throw std::runtime_error(fmt::format("lost or reordered before {}", message.substr(0, 140)));
}

}  // namespace belfry::bench
