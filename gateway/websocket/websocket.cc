#include "gateway/websocket/websocket.h"

#include <algorithm>
#include <chrono>

#include "gateway/websocket/frames.h"

namespace belfry {
namespace {

// The delay for each throttled frame. It is far more than reading one takes, so that a flood gets
// only a few percent of a worker's time.
constexpr std::chrono::microseconds kDelayPerFrame{200};
// A peer that has been quiet may run up this much delay before any is imposed.
constexpr std::chrono::seconds kBurstAllowance{1};
constexpr size_t kTinyReadBytes = 64;

constexpr uint16_t kProtocolError = 1002;

// Beast echoes any code from 3000 up, though none above 4999 exists.
bool HasUndefinedCode(std::string_view close_frame) {
  const auto byte = [&](size_t at) { return static_cast<uint8_t>(close_frame[at]); };
  return close_frame.size() >= 4 && (byte(2) << 8 | byte(3)) > 4999;
}

}  // namespace

void WebSocket::ReadMessage() {
  if (state() == TransportState::kClosing) Throttle(1);
  if (state() <= TransportState::kClosing) reader_->Next();
}

void WebSocket::SendKeepalive() {
  std::string ping;
  AppendFrame(ping, Opcode::kPing, {});
  WriteReserved(ping);
}

std::string WebSocket::EncodeClose(uint16_t code, std::string_view reason) const {
  return CloseFrame(code, reason);
}

void WebSocket::OnNeedsInput() {
  if (throttled_until_ <= Clock::now() && !has_input()) return AwaitInput(TcpSocket::wait_read);
  const auto pause = std::make_shared<Timer>(executor(), throttled_until_);
  pause->async_wait([this, pause, self = shared_from_this()](ErrorCode) { FeedReader(); });
}

void WebSocket::OnReply(std::string_view frame) {
  if (!frame.starts_with(FirstByte(Opcode::kClose))) return WriteReserved(frame);
  HasUndefinedCode(frame) ? Close(kProtocolError, "") : WriteLast(frame);
}

void WebSocket::AwaitInput(TcpSocket::wait_type wait) {
  if (reader_ && bounds_.between_messages()) readers_.TakeBack(std::move(reader_));
  // Every idle socket has this handler waiting, so it captures as little as it can.
  Await(wait,
        [self = shared_from_this()](ErrorCode) { static_cast<WebSocket&>(*self).FeedReader(); });
}

void WebSocket::FeedReader() {
  if (state() > TransportState::kClosing) return;
  if (!reader_) reader_ = readers_.Lend(*this);
  const asio::mutable_buffer space = reader_->space();
  const auto [error, bytes, wait] = Receive(space);
  if (error) return OnPeerEnded(CloseReason::kConnectionLost);
  if (wait) return AwaitInput(*wait);
  NoteHeard();
  Throttle(bounds_.Pass({static_cast<const char*>(space.data()), bytes}));
  if (bytes < kTinyReadBytes && !bounds_.between_messages()) Throttle(1);
  reader_->Fill(bytes);
}

void WebSocket::Throttle(uint32_t frames) {
  throttled_until_ =
      std::max(throttled_until_, last_heard() - kBurstAllowance) + frames * kDelayPerFrame;
}

}  // namespace belfry
