#include "common/runtime/watched_file.h"

#include <spdlog/spdlog.h>
#include <filesystem>
#include <utility>

#include "common/base/json.h"

namespace belfry {
namespace {

// Says what is wrong with the file, or with its text.
std::string ProblemWith(const std::string& path, const absl::StatusOr<std::string>& text,
                        const WatchedFile::Apply& apply) {
  if (!text.ok()) return std::string(text.status().message());
  const absl::Status status = apply(*text);
  return status.ok() ? "" : fmt::format("in {}, {}", Quoted(path), Std(status.message()));
}

}  // namespace

SettingFile SettingFile::Read(Settings& settings, std::string_view setting,
                              const std::function<absl::Status(std::string_view text)>& parse) {
  SettingFile file{setting, settings.Text(setting)};
  if (file.path.empty()) return file;
  const absl::StatusOr<std::string> text = ReadTextFile(file.path);
  const std::string problem = ProblemWith(file.path, text, parse);
  if (!problem.empty()) settings.Reject(setting, problem);
  file.text = text.value_or("");
  return file;
}

WatchedFile::WatchedFile(const SettingFile& file, Apply apply, Metrics& metrics)
    : setting_(file.setting), path_(file.path), apply_(std::move(apply)), last_(file.text) {
  // A pipe can be read only once.
  if (std::error_code ignored; !std::filesystem::is_regular_file(path_, ignored)) return;
  ok_ = &metrics.AddGauge("belfry_setting_file_ok",
                          "0 while the file is bad, and its last good contents are in force.",
                          {{"setting", std::string(setting_)}});
  ok_->Set(1);
}

void WatchedFile::Check(bool force) {
  if (ok_ == nullptr) return;
  absl::StatusOr<std::string> text = ReadTextFile(path_);
  if (text == last_ && !force) return;
  last_ = std::move(text);
  const std::string problem = ProblemWith(path_, last_, apply_);
  ok_->Set(problem.empty() ? 1 : 0);
  if (!problem.empty()) spdlog::error("keeping the last good BELFRY_{}: {}", setting_, problem);
}

}  // namespace belfry
