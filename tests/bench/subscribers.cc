#include "tests/bench/subscribers.h"

#include <sys/epoll.h>
#include <unistd.h>
#include <array>
#include <charconv>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_split.h"

namespace belfry::bench {
namespace {

constexpr size_t kBufferBytes = size_t{8} << 20;
constexpr size_t kReadBytes = size_t{512} << 10;
constexpr uint32_t kSignInsAtOnce = 100;

}  // namespace

Subscribers::Subscribers(const Workload& workload)
    : workload_(workload), epoll_(epoll_create1(0)), buffer_(kBufferBytes) {
  const std::vector<std::string> gateways = absl::StrSplit(workload.subscribe_at, ',');
  std::vector<std::vector<uint32_t>> holdings = workload.Holdings();
  for (uint32_t first = 0; first < holdings.size(); first += kSignInsAtOnce) {
    const uint32_t end = std::min(first + kSignInsAtOnce, workload.sockets());
    for (uint32_t i = first; i < end; ++i) {
      SubscriberSocket& socket = sockets_.emplace_back(
          gateways[i / workload.topics % gateways.size()], std::move(holdings[i]));
      if (workload.source == EventSource::kMembers)
        socket.rounds.resize(workload.sockets_per_topic);
      epoll_event interest{.events = EPOLLIN, .data = {.ptr = &socket}};
      epoll_ctl(epoll_, EPOLL_CTL_ADD, socket.tcp.fd(), &interest);
    }
    SignIn(first, end);
  }
}

Subscribers::~Subscribers() { close(epoll_); }

std::vector<std::string> Subscribers::Credentials(uint32_t first, uint32_t end) const {
  std::vector<std::string> headers;
  for (uint32_t i = first; i < end; ++i) headers.push_back(workload_.Authorization(i));
  if (!workload_.like_browsers) return headers;
  std::deque<Tcp> requests;
  for (const std::string& header : headers) {
    requests.emplace_back(workload_.subscribe_at)
        .Write(fmt::format("POST /api/rt/ticket HTTP/1.1\r\nHost: bench\r\n{}\r\n", header));
  }
  headers.clear();
  for (const Tcp& request : requests) {
    const std::string answer = request.ReadUntil("}");
    const size_t start = answer.find("oxi.ticket.");
    if (start == std::string::npos) throw std::runtime_error("no ticket: " + answer);
    headers.push_back(fmt::format("Sec-WebSocket-Protocol: {}\r\n",
                                  answer.substr(start, answer.find('"', start) - start)));
  }
  return headers;
}

void Subscribers::SignIn(uint32_t first, uint32_t end) const {
  const bool nats = workload_.peer == SystemUnderTest::kNats;
  const std::vector<std::string> headers = Credentials(first, end);
  for (uint32_t i = first; i < end; ++i) {
    sockets_[i].tcp.RequestUpgrade(workload_.like_browsers ? "/api/rt/ws?gaps=1" : "/api/rt/ws",
                                   headers[i - first]);
  }
  for (uint32_t i = first; i < end; ++i) sockets_[i].tcp.AwaitUpgrade();
  if (workload_.source == EventSource::kPresence) return;
  for (uint32_t i = first; i < end; ++i) Subscribe(i);
  for (uint32_t i = first; i < end; ++i) {
    sockets_[i].tcp.ReadUntil(nats ? "PONG\r\n" : R"("subscribed")",
                              nats ? 1 : workload_.topics_per_socket);
  }
}

void Subscribers::Subscribe(uint32_t socket) const {
  const std::vector<uint32_t>& topics = sockets_[socket].topics;
  if (workload_.peer != SystemUnderTest::kNats) {
    for (const uint32_t topic : topics) Send(socket, workload_.SubscribeRequest(topic));
    return;
  }
  std::string commands = "CONNECT {\"verbose\":false}\r\n";
  for (const uint32_t topic : topics) {
    commands += fmt::format("SUB {} {}\r\n", workload_.TopicName(topic), topic);
  }
  sockets_[socket].tcp.WriteMessage(commands + "PING\r\n", /*binary=*/true);
}

bool Subscribers::Poll(std::chrono::milliseconds patience) {
  std::array<epoll_event, 256> ready{};
  const int count =
      epoll_wait(epoll_, ready.data(), ready.size(), static_cast<int>(patience.count()));
  for (int i = 0; i < count; ++i) Read(*static_cast<SubscriberSocket*>(ready.at(i).data.ptr));
  return count > 0;
}

void Subscribers::Read(SubscriberSocket& socket) {
  const size_t kept = socket.partial_frame.copy(buffer_.data(), kBufferBytes - kReadBytes);
  const size_t bytes = socket.tcp.Read(buffer_.data() + kept, kBufferBytes - kept);
  if (bytes == 0) throw std::runtime_error("a socket was closed");
  read_at_ = Clock::now();
  socket.partial_frame = TakeFrames(socket, {buffer_.data(), kept + bytes});
}

std::string_view Subscribers::TakeFrames(SubscriberSocket& socket, std::string_view bytes) {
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
    } else if (workload_.peer == SystemUnderTest::kNats) {
      socket.partial_nats = std::string(TakeNats(socket, socket.partial_nats.append(payload)));
    } else if (workload_.like_browsers && payload.find("rt.gap") != std::string_view::npos) {
      ++gaps_;
    } else {
      Check(socket, payload);
    }
  }
  return bytes;
}

std::string_view Subscribers::TakeNats(SubscriberSocket& socket, std::string_view bytes) {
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

void Subscribers::Check(SubscriberSocket& socket, std::string_view message) {
  ++delivered_;
  if (workload_.source == EventSource::kPresence || workload_.source == EventSource::kCalls) return;
  // Every message of a run has the same layout.
  if (stamp_offset_ == 0) {
    stamp_offset_ = message.find(Workload::kStampKey) + Workload::kStampKey.size();
  }
  if (message.size() >= std::max(workload_.body_bytes, stamp_offset_ + sizeof(uint64_t))) {
    const uint32_t expected = TakeExpected(socket, message);
    if (schedule_ != nullptr) schedule_->Arrived(expected, read_at_);
    const uint64_t stamp = Workload::Stamp(expected);
    if (std::memcmp(message.data() + stamp_offset_, &stamp, sizeof(stamp)) == 0) return;
  }
  throw std::runtime_error(fmt::format("lost or reordered before {}", message.substr(0, 140)));
}

uint32_t Subscribers::TakeExpected(SubscriberSocket& socket, std::string_view message) const {
  if (workload_.source == EventSource::kMembers) {
    const uint32_t member =
        (message[stamp_offset_] - 'a') + 16 * (message[stamp_offset_ + 1] - 'a');
    return socket.rounds.at(member)++ * Workload::kMaxMembers + member;
  }
  const uint32_t expected = socket.first + socket.topics[socket.place];
  if (++socket.place == workload_.topics_per_socket) {
    socket.place = 0;
    socket.first += workload_.topics;
  }
  return expected;
}

}  // namespace belfry::bench
