#include "common/runtime/log.h"

#include <grpc/support/log.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "common/base/json.h"
#include "common/runtime/log_writer.h"
#include "google/protobuf/stubs/logging.h"

namespace belfry {
namespace {

// This logger exists only if the format is JSON. What it is given to log is a list of JSON members,
// not text.
constexpr const char* kMembersLogger = "members";

class MembersFlag final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& line, const std::tm&,
              spdlog::memory_buf_t& out) override {
    const std::string_view text(line.payload.data(), line.payload.size());
    out.append(line.logger_name == kMembersLogger ? std::string(text)
                                                  : R"("message":)" + Quoted(text));
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<MembersFlag>();
  }
};

class WriterSink final : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& line) override {
    spdlog::memory_buf_t text;
    formatter_->format(line, text);
    LogWriter::Get().Write({text.data(), text.size()});
  }

  void flush_() override {}
};

}  // namespace

void StartLog(Settings& settings) {
  const std::string format = settings.OneOf(kLogFormat.name, {"auto", "json", "text"});
  const auto logger = spdlog::create<WriterSink>("belfry");
  spdlog::set_default_logger(logger);
  auto formatter = std::make_unique<spdlog::pattern_formatter>("%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                                                               spdlog::pattern_time_type::utc);
  if (format == "json" || (format == "auto" && isatty(STDERR_FILENO) == 0)) {
    spdlog::register_logger(logger->clone(kMembersLogger));
    formatter->add_flag<MembersFlag>('*').set_pattern(
        R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%*})");
  }
  logger->set_formatter(std::move(formatter));
  spdlog::set_level(
      spdlog::level::from_str(settings.OneOf(kLogLevel.name, {"info", "warning", "error"})));
  gpr_set_log_function([](gpr_log_func_args* line) { spdlog::warn("gRPC: {}", line->message); });
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel, const char*, int, const std::string& text) {
        spdlog::warn("Protobuf: {}", text);
      });
}

void LogFields(std::string_view message, std::span<const LogField> fields) {
  const auto members = spdlog::get(kMembersLogger);
  std::string line = members ? R"("message":)" + Quoted(message) : std::string(message);
  for (const auto& [name, value] : fields) {
    if (value.empty()) continue;
    line += members ? fmt::format(R"(,"{}":)", name) : fmt::format(" {}=", name);
    AppendQuoted(line, value);
  }
  (members ? members : spdlog::default_logger())->info("{}", line);
}

}  // namespace belfry
