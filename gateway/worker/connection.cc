#include "gateway/worker/connection.h"

#include <algorithm>
#include <utility>

#include "common/protocol/principal.h"

namespace belfry {
namespace {

constexpr std::chrono::seconds kUnpacedAfterOverflow{30};
// A shorter pause is not worth a timer.
constexpr std::chrono::milliseconds kShortestPause{5};

}  // namespace

Connection::Connection(ConnectionContext& context, std::shared_ptr<ClientTransport> transport,
                       FrameEncoder& encoder, uint64_t number, const v1::Principal& who, bool gaps)
    : Recipient(encoder, IsGuest(who)),
      context_(context),
      transport_(std::move(transport)),
      session_(context.sessions, *this, number, who, gaps, Now::Read()),
      timer_(transport_->executor(), kNever),
      next_keepalive_(Clock::now() + context.keepalive) {}

Session& Connection::MutableSession() {
  OnChange();
  return session_;
}

void Connection::OnChange() {
  if (!std::exchange(marked_, true)) context_.to_review.push_back(this);
}

bool Connection::Admit(size_t bytes) {
  const bool was_waiting = !mailbox().empty() && !mailbox().overflowed();
  const bool admitted = mailbox().Admit(bytes);
  if (was_waiting) OnChange();
  return admitted;
}

void Connection::Deliver(std::string_view frames) {
  transport_->WriteAdmitted(frames);
  context_.progress.Set();
  if (mailbox().empty()) return;
  if (Clock::now() >= unpaced_until_) context_.pacer.FellBehind(number(), frames.size());
  context_.on_backlog();
}

void Connection::Shed() {
  shed_ = true;
  transport_->Drop();
}

void Connection::OnMessage(std::string_view payload, bool binary) {
  if (!session_.WaitForTurn()) return Handle(payload, binary);
  held_ = std::make_unique<HeldMessage>(HeldMessage{std::string(payload), binary});
}

void Connection::HandleHeldMessage() {
  if (const auto message = std::move(held_)) Handle(message->payload, message->binary);
}

void Connection::Handle(std::string_view payload, bool binary) {
  const Now now = Now::Read();
  binary ? MutableSession().OnBinary(payload, now) : MutableSession().OnText(payload, now);
  reading_paused_ = session_.read_at() > now.steady + kShortestPause;
  if (!reading_paused_) transport_->ReadMessage();
}

bool Connection::Review() {
  const Time now = Clock::now();
  if (shed_) session_.End(CloseReason::kShed);
  ReviewMailbox(now);
  if (const auto reason = transport_->peer_ended()) session_.End(*reason);
  if (transport_->state() == TransportState::kClosed) session_.End(CloseReason::kConnectionLost);
  if (const auto reason = session_.ended()) ReviewEnd(*reason, now);
  if (transport_->state() == TransportState::kClosed) {
    context_.pacer.CaughtUp(number());
    timer_.cancel();
    return false;  // It stays marked, so it is never listed again.
  }
  if (held_ && session_.ended()) {
    held_.reset();
    transport_->ReadMessage();  // The peer's answer to the closing frame is still to be read.
  }
  if (reading_paused_ && now >= session_.read_at()) {
    reading_paused_ = false;
    transport_->ReadMessage();
  }
  marked_ = false;
  // A timer that fires early does no harm, so it is moved only when it would be late.
  if (const Time deadline = NextDeadline(now); deadline < timer_.expiry()) {
    timer_.expires_at(deadline);
    // Once the transport has closed, this connection may have been destroyed.
    timer_.async_wait([this, transport = transport_](ErrorCode cancelled) {
      if (!cancelled && transport->state() != TransportState::kClosed) OnTimer();
    });
  }
  return true;
}

void Connection::ReviewMailbox(Time now) {
  if (mailbox().empty() || mailbox().overflowed()) context_.pacer.CaughtUp(number());
  if (mailbox().exhausted()) session_.End(CloseReason::kSlowConsumer);
  if (!mailbox().overflowed()) return;
  unpaced_until_ = now + kUnpacedAfterOverflow;
  session_.OnOverflow(/*drained=*/mailbox().empty());
  if (mailbox().empty()) mailbox().Resume();
}

void Connection::ReviewEnd(CloseReason reason, Time now) {
  const auto [name, code] = Describe(reason);
  if (code == 0 && !transport_->peer_ended()) return transport_->Drop();
  if (transport_->state() == TransportState::kOpen) transport_->Close(code, name);
  // Until the mailbox is empty, the write deadline applies instead.
  if (mailbox().empty()) hang_up_at_ = std::min(hang_up_at_, now + context_.write_timeout);
}

Time Connection::NextDeadline(Time now) const {
  Time deadline = std::min({session_.deadline(), next_keepalive_,
                            transport_->last_heard() + 2 * context_.keepalive, hang_up_at_});
  if (reading_paused_) deadline = std::min(deadline, session_.read_at());
  // The kernel takes a slow reader's bytes long before it calls the socket writable, so try often.
  if (transport_->blocked_since() != kNever)
    deadline = std::min(deadline, now + context_.write_timeout / 10);
  return deadline;
}

void Connection::OnTimer() {
  timer_.expires_at(kNever);
  const Now now = Now::Read();
  MutableSession().OnTime(now);
  transport_->Flush();
  if (now.steady - transport_->blocked_since() >= context_.write_timeout) {
    session_.End(CloseReason::kWriteTimeout);
    return transport_->Drop();
  }
  if (now.steady >= transport_->last_heard() + 2 * context_.keepalive ||
      now.steady >= hang_up_at_) {
    session_.End(CloseReason::kKeepaliveTimeout);
    return transport_->Drop();
  }
  if (now.steady >= next_keepalive_) {
    next_keepalive_ = now.steady + context_.keepalive;
    transport_->SendKeepalive();
  }
}

}  // namespace belfry
