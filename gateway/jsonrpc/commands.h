#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "belfry/v1/link.pb.h"
#include "common/base/ids.h"
#include "gateway/jsonrpc/messages.h"

// Translates clients' requests into the broker's commands, and the commands' results into JSON.

namespace belfry {

// The error for a request that is too malformed to send to the broker.
struct Rejection {
  RpcError error;
  RpcErrorData data;  // Its views may point into the request.
};

using Translation = std::variant<v1::Command, Rejection>;

// Translates `request`, which must be one of the requests of `message`.
Translation ToCommand(const RpcRequest& request, const RpcMessage& message);
// Translates a binary message, which is always a publish.
Translation ToCommand(std::string_view binary_frame);

// Returns the `result` member of the reply to a command that succeeded.
std::string ResultJson(v1::Command::KindCase kind, std::string_view topic,
                       const v1::Result& result);

// Returns the `result` member of the reply to rt.session.
std::string SessionJson(ConnectionId connection, const v1::Principal& who);

}  // namespace belfry
