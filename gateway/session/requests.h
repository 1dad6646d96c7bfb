#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "belfry/v1/link.pb.h"
#include "gateway/session/rpc.h"

// What clients ask of the broker, translated to commands, and their results translated back.

namespace belfry {

struct Rejection {
  RpcError error;
  RpcErrorData data;  // It may point into what was translated.
};

using Translation = std::variant<v1::Command, Rejection>;

// `request` is one of the requests of `message`.
Translation ToCommand(const RpcRequest& request, const RpcMessage& message);
// A binary frame is a publish.
Translation ToCommand(std::string_view binary_frame);

// The `result` of a command that succeeded.
std::string ResultJson(v1::Command::KindCase kind, std::string_view topic,
                       const v1::Result& result);

}  // namespace belfry
