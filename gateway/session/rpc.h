#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"

// The text of JSON-RPC 2.0, in and out.

namespace belfry {

struct RpcParam {
  std::string_view name;
  std::string_view json;                 // As the client wrote it.
  std::optional<std::string_view> text;  // If it is a string, with no half of a surrogate pair.
};

struct RpcRequest {
  std::string_view id;  // As the client wrote it; empty if it wants no reply.
  std::string_view method;
  std::vector<RpcParam> params;
  std::string_view flaw;  // If not empty, why this is not a request.

  // Null if there is none. Of repeated names, the last counts, as in JavaScript.
  const RpcParam* Param(std::string_view name) const;
  std::optional<std::string_view> Text(std::string_view name) const;
};

struct RpcMessage {
  bool batch = false;
  std::vector<RpcRequest> requests;
};

class RpcParser {
 public:
  RpcParser();
  ~RpcParser();

  // Fails if `text` is not JSON. JSON that CheckJson refuses, say for its depth, is still read if
  // it holds a request, so that the request is answered by its id: a param's `json` is unchecked
  // but for its grammar. The result's views last until the next call.
  absl::StatusOr<RpcMessage> Parse(std::string_view text);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct RpcError {
  int code;
  std::string_view message;
};

inline constexpr RpcError kParseError{-32700, "parse_error"};
inline constexpr RpcError kInvalidRequest{-32600, "invalid_request"};
inline constexpr RpcError kMethodNotFound{-32601, "method_not_found"};
inline constexpr RpcError kInvalidParams{-32602, "invalid_params"};
inline constexpr RpcError kUnavailable{-32603, "unavailable"};
inline constexpr RpcError kNoRead{-32001, "no_read"};
inline constexpr RpcError kTopicForbidden{-32004, "topic_forbidden"};
inline constexpr RpcError kSubLimit{-32005, "sub_limit"};
inline constexpr RpcError kRateLimited{-32006, "rate_limited"};
inline constexpr RpcError kNoEdit{-32007, "no_edit"};
inline constexpr RpcError kHubLimit{-32008, "hub_limit"};
inline constexpr RpcError kTopicTooLong{-32009, "topic_too_long"};
inline constexpr RpcError kMessageTooLarge{-32010, "message_too_large"};

RpcError ErrorFor(v1::Refusal refusal);

// What goes in an error's `data`.
struct RpcErrorData {
  std::optional<std::string_view> topic;
  std::string_view detail;  // A sentence for the developer, where the code alone would not do.
};

// Replies are empty if `id` is.
std::string ResultReply(std::string_view id, std::string_view result_json);
std::string ErrorReply(std::string_view id, RpcError error, RpcErrorData data = {});

// rt.gap and rt.revoked.
std::string TopicNotice(std::string_view method, std::string_view topic, std::string_view reason);

}  // namespace belfry
