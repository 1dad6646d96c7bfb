#include "gateway/session/session_host.h"

#include <string>
#include <utility>

namespace belfry {

void SessionHost::ToBroker(uint64_t connection, v1::Up item) {
  item.set_connection(connection);
  if (linked) outgoing.Push(item);
}

void SessionHost::ToBroker(uint64_t connection, v1::Commands commands) {
  v1::Up item;
  *item.mutable_commands() = std::move(commands);
  ToBroker(connection, std::move(item));
}

void SessionHost::Release(uint64_t connection, CloseReason reason) {
  v1::Up item;
  item.mutable_close()->set_reason(std::string(Describe(reason).name));
  ToBroker(connection, std::move(item));
}

}  // namespace belfry
