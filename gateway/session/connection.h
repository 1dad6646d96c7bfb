#pragma once

#include <cstdint>
#include <string_view>

#include "common/net/http_server.h"
#include "gateway/session/session.h"
#include "gateway/session/websocket.h"

namespace belfry {

class Worker;

// Joins a session to its WebSocket, and keeps the deadlines of both on one timer.
//
// Whatever happens to a connection only marks it for review. The worker calls Review after the
// turn's frames have gone out, and that is the one place where it closes or is let go.
class Connection final : public WebSocket, public Recipient {
 public:
  Connection(Worker& worker, Upgrade& upgrade, uint64_t number, const v1::Principal& who,
             bool gaps);

  using WebSocket::Accept;

  // The session, for a caller that is about to change it.
  Session& Touch();

  // Returns false when the connection is over, and may be destroyed after the next flush.
  bool Review();

  // Its turn has come: it handles the message that it has been holding, if it still has one.
  void HandleHeldMessage();

  // Resets the connection, to free its mailbox. Safe inside a flush.
  void Shed();

  uint64_t number() const { return number_; }
  size_t unsent_bytes() const { return mailbox().size(); }

 private:
  struct HeldMessage {
    std::string payload;
    bool binary;
  };

  bool Admit(size_t bytes) override;
  void Deliver(std::string_view frames) override;
  void DeliverReserved(std::string_view frames) override { WriteReserved(frames); }
  void Missed(std::string_view topic) override { session_.OnMissed(topic); }

  void OnMessage(std::string_view payload, bool binary) override;
  void OnChange() override;

  void Handle(std::string_view payload, bool binary);
  void ReviewMailbox(Time now);
  void ReviewEnd(CloseReason reason, Time now);
  Time NextDeadline(Time now) const;
  void OnTimer();

  Worker& worker_;
  uint64_t number_;
  Session session_;
  std::unique_ptr<HeldMessage> held_;  // While there is one, the socket is not read.
  Timer timer_;
  Time next_ping_;
  Time hang_up_at_ = kNever;
  Time slow_until_;  // It has overflowed lately, so bursts are not paced for it.
  bool marked_ = false;
  bool reading_paused_ = false;
  bool shed_ = false;
};

}  // namespace belfry
