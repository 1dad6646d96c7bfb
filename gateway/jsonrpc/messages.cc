#include "gateway/jsonrpc/messages.h"

#include <fmt/format.h>
#include <simdjson.h>
#include <algorithm>

#include "absl/strings/ascii.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "gateway/jsonrpc/json_grammar.h"

namespace belfry {
namespace {

namespace ondemand = simdjson::ondemand;

using ondemand::json_type;

std::string_view RawJson(ondemand::value value) {
  return Std(absl::StripAsciiWhitespace(Absl(simdjson::to_json_string(value).value())));
}

// Empty if the string has half of a surrogate pair, which UTF-8 cannot express.
std::optional<std::string_view> Unescaped(simdjson::simdjson_result<std::string_view> string) {
  if (string.error() == simdjson::STRING_ERROR) return std::nullopt;
  return string.value();
}

RpcRequest Flawed(std::string_view flaw, std::string_view id = {}) {
  return {.id = id.empty() ? "null" : id, .flaw = flaw};
}

std::vector<RpcParam> ReadParams(ondemand::object object) {
  std::vector<RpcParam> params;
  for (ondemand::field field : object) {
    RpcParam& param = params.emplace_back(RpcParam{Unescaped(field.unescaped_key()).value_or("")});
    param.json = RawJson(field.value());
    if (param.json.starts_with('"')) param.text = Unescaped(field.value().get_string());
  }
  return params;
}

RpcRequest ReadRequest(ondemand::object object) {
  RpcRequest request;
  bool versioned = false;
  bool named = false;
  std::string_view flaw;
  for (ondemand::field field : object) {
    const std::string_view key = Unescaped(field.unescaped_key()).value_or("");
    ondemand::value value = field.value();
    const json_type type = value.type();
    if (key == "jsonrpc") {
      versioned = type == json_type::string && Unescaped(value.get_string()) == "2.0";
    } else if (key == "method") {
      named = type == json_type::string;
      if (named) request.method = Unescaped(value.get_string()).value_or("");
    } else if (key == "id") {
      if (type == json_type::string || type == json_type::number || type == json_type::null) {
        request.id = RawJson(value);
      } else {
        flaw = "id must be a string, a number or null";
      }
    } else if (key == "params" && type == json_type::object) {
      request.params = ReadParams(value.get_object());
    } else if (key == "params" && type != json_type::array && type != json_type::null) {
      flaw = "params must be an object";
    }
  }
  if (!named) flaw = "method must be a string";
  if (!versioned) flaw = R"(jsonrpc must be "2.0")";
  return flaw.empty() ? request : Flawed(flaw, request.id);
}

RpcMessage ReadMessage(ondemand::document& document) {
  constexpr std::string_view kNotAnObject = "a request must be an object";
  const json_type type = document.type();
  if (type == json_type::object) return {false, {ReadRequest(document.get_object())}};
  if (type != json_type::array) return {false, {Flawed(kNotAnObject)}};
  RpcMessage message{.batch = true};
  for (ondemand::value item : document.get_array()) {
    message.requests.push_back(item.type() == json_type::object ? ReadRequest(item.get_object())
                                                                : Flawed(kNotAnObject));
  }
  if (message.requests.empty()) return {false, {Flawed("a batch must not be empty")}};
  return message;
}

bool IsRequestOrHasId(const RpcRequest& request) {
  return request.flaw.empty() || request.id != "null";
}

}  // namespace

const RpcParam* RpcRequest::Param(std::string_view name) const {
  const auto found = std::ranges::find(params.rbegin(), params.rend(), name, &RpcParam::name);
  return found == params.rend() ? nullptr : &*found;
}

std::optional<std::string_view> RpcRequest::Text(std::string_view name) const {
  const RpcParam* param = Param(name);
  return param == nullptr ? std::nullopt : param->text;
}

struct RpcParser::ParserState {
  ondemand::parser parser;
  std::string padded;
};

RpcParser::RpcParser() : state_(std::make_unique<ParserState>()) {}

RpcParser::~RpcParser() = default;

absl::StatusOr<RpcMessage> RpcParser::Parse(std::string_view text) {
  // simdjson's on-demand reader gives values as they were written, but does not check what it
  // skips. The depth leaves room for the envelope around a body.
  absl::Status checked = CheckJson(text, 2 * kMaxJsonDepth);
  if (!checked.ok() && !FollowsJsonGrammar(text)) return checked;
  std::string& padded = state_->padded;
  padded.assign(text).append(simdjson::SIMDJSON_PADDING, ' ');
  try {
    ondemand::document document = state_->parser.iterate(padded.data(), text.size(), padded.size());
    RpcMessage message = ReadMessage(document);
    if (!checked.ok() && std::ranges::none_of(message.requests, IsRequestOrHasId)) return checked;
    return message;
  } catch (const simdjson::simdjson_error& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

RpcError ErrorFor(v1::Refusal refusal) {
  switch (refusal) {
    case v1::REFUSAL_NO_READ:
      return kNoRead;
    case v1::REFUSAL_TOPIC_FORBIDDEN:
      return kTopicForbidden;
    case v1::REFUSAL_TOPIC_TOO_LONG:
      return kTopicTooLong;
    case v1::REFUSAL_SUB_LIMIT:
      return kSubLimit;
    case v1::REFUSAL_HUB_LIMIT:
      return kHubLimit;
    case v1::REFUSAL_NO_EDIT:
      return kNoEdit;
    case v1::REFUSAL_MESSAGE_TOO_LARGE:
      return kMessageTooLarge;
    case v1::REFUSAL_REJECTED:
      return kRejected;
    case v1::REFUSAL_INVALID:
      return kInvalidParams;
    case v1::REFUSAL_RATE_LIMITED:
      return kRateLimited;
    default:  // A newer broker may know more.
      return kUnavailable;
  }
}

std::string ResultReply(std::string_view id, std::string_view result_json) {
  if (id.empty()) return {};
  return fmt::format(R"({{"jsonrpc":"2.0","id":{},"result":{}}})", id, result_json);
}

std::string ErrorReply(std::string_view id, RpcError error, RpcErrorData data) {
  if (id.empty()) return {};
  std::vector<std::string> fields;
  if (data.topic) fields.push_back(R"("topic":)" + Quoted(*data.topic));
  if (!data.detail.empty()) fields.push_back(R"("detail":)" + Quoted(data.detail));
  return fmt::format(
      R"({{"jsonrpc":"2.0","id":{},"error":{{"code":{},"message":"{}"{}}}}})", id, error.code,
      error.message,
      fields.empty() ? "" : fmt::format(R"(,"data":{{{}}})", fmt::join(fields, ",")));
}

std::string TopicNotice(std::string_view method, std::string_view topic, std::string_view reason) {
  return fmt::format(R"({{"jsonrpc":"2.0","method":"{}","params":{{"topic":{},"reason":"{}"}}}})",
                     method, Quoted(topic), reason);
}

}  // namespace belfry
