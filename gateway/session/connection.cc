#include "gateway/session/connection.h"

#include <algorithm>

#include "common/protocol/principal.h"
#include "gateway/session/worker.h"

namespace belfry {
namespace {

constexpr std::chrono::seconds kSlowFor{30};
// A shorter pause is not worth a timer.
constexpr std::chrono::milliseconds kShortestPause{5};

}  // namespace

Connection::Connection(Worker& worker, Upgrade& upgrade, uint64_t number, const v1::Principal& who,
                       bool gaps)
    : WebSocket(upgrade, worker.readers(), worker.options().session.mailbox_bytes,
                worker.mailbox_bytes()),
      Recipient(IsGuest(who)),
      worker_(worker),
      number_(number),
      session_(worker.host(), *this, number, who, gaps, Now::Read()),
      timer_(executor(), kNever),
      next_ping_(Clock::now() + worker.options().keepalive) {}

Session& Connection::Touch() {
  OnChange();
  return session_;
}

void Connection::OnChange() {
  if (!std::exchange(marked_, true)) worker_.MarkForReview(*this);
}

bool Connection::Admit(size_t bytes) {
  const bool was_waiting = !mailbox().empty() && !mailbox().overflowed();
  const bool admitted = mailbox().Admit(bytes);
  if (was_waiting) OnChange();
  return admitted;
}

void Connection::Deliver(std::string_view frames) {
  WriteAdmitted(frames);
  worker_.NoteProgress();
  if (mailbox().empty()) return;
  if (Clock::now() >= slow_until_) worker_.pacer().FellBehind(number_, frames.size());
  worker_.LimitMailboxes();
}

void Connection::Shed() {
  shed_ = true;
  Drop();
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
  binary ? Touch().OnBinary(payload, now) : Touch().OnText(payload, now);
  reading_paused_ = session_.read_at() > now.steady + kShortestPause;
  if (!reading_paused_) ReadMessage();
}

bool Connection::Review() {
  const Time now = Clock::now();
  if (shed_) session_.End(CloseReason::kShed);
  ReviewMailbox(now);
  if (const auto reason = peer_ended()) session_.End(*reason);
  if (state() == State::kClosed) session_.End(CloseReason::kConnectionLost);
  if (const auto reason = session_.ended()) ReviewEnd(*reason, now);
  if (state() == State::kClosed) {
    worker_.pacer().CaughtUp(number_);
    worker_.CountClose(session_.ended().value_or(CloseReason::kConnectionLost));
    timer_.cancel();
    return false;  // It stays marked, so it is never listed again.
  }
  if (held_ && session_.ended()) {
    held_.reset();
    ReadMessage();  // For the peer's Close.
  }
  if (reading_paused_ && now >= session_.read_at()) {
    reading_paused_ = false;
    ReadMessage();
  }
  marked_ = false;
  // A timer that fires early does no harm, so it is moved only when it would be late.
  if (const Time deadline = NextDeadline(now); deadline < timer_.expiry()) {
    timer_.expires_at(deadline);
    timer_.async_wait([this, self = shared_from_this()](ErrorCode cancelled) {
      if (!cancelled) OnTimer();
    });
  }
  return true;
}

void Connection::ReviewMailbox(Time now) {
  if (mailbox().empty() || mailbox().overflowed()) worker_.pacer().CaughtUp(number_);
  if (mailbox().exhausted()) session_.End(CloseReason::kSlowConsumer);
  if (!mailbox().overflowed()) return;
  slow_until_ = now + kSlowFor;
  session_.OnOverflow(/*drained=*/mailbox().empty());
  if (mailbox().empty()) mailbox().Resume();
}

void Connection::ReviewEnd(CloseReason reason, Time now) {
  const auto [name, code] = Describe(reason);
  if (code == 0 && !peer_ended()) return Drop();
  if (state() == State::kOpen) Close(code, name);
  // Until the mailbox is empty, the write deadline applies instead.
  if (mailbox().empty()) hang_up_at_ = std::min(hang_up_at_, now + worker_.options().write_timeout);
}

Time Connection::NextDeadline(Time now) const {
  const WorkerOptions& options = worker_.options();
  Time deadline = std::min(
      {session_.deadline(), next_ping_, last_heard() + 2 * options.keepalive, hang_up_at_});
  if (reading_paused_) deadline = std::min(deadline, session_.read_at());
  // The kernel takes a slow reader's bytes long before it calls the socket writable, so try often.
  if (blocked_since() != kNever) deadline = std::min(deadline, now + options.write_timeout / 10);
  return deadline;
}

void Connection::OnTimer() {
  if (state() == State::kClosed) return;
  timer_.expires_at(kNever);
  const Now now = Now::Read();
  const WorkerOptions& options = worker_.options();
  Touch().OnTime(now);
  Flush();
  if (now.steady - blocked_since() >= options.write_timeout) {
    session_.End(CloseReason::kWriteTimeout);
    return Drop();
  }
  if (now.steady >= last_heard() + 2 * options.keepalive || now.steady >= hang_up_at_) {
    session_.End(CloseReason::kKeepaliveTimeout);
    return Drop();
  }
  if (now.steady >= next_ping_) {
    next_ping_ = now.steady + options.keepalive;
    std::string ping;
    AppendFrame(ping, Opcode::kPing, {});
    WriteReserved(ping);
  }
}

}  // namespace belfry
