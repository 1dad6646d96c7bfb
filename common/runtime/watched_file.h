#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/runtime/metrics.h"
#include "common/runtime/settings.h"

namespace belfry {

// The file that a setting names, as it was when the program started.
struct SettingFile {
  // Reads the file, if the setting is set, and hands its text to `parse`. A fault of either is
  // recorded in `settings`.
  static SettingFile Read(Settings& settings, std::string_view setting,
                          const std::function<absl::Status(std::string_view text)>& parse);

  std::string_view setting;
  std::string path;  // Empty if the setting is unset.
  std::string text;
};

// Reads a setting's file again and again, and hands on each new text. It compares contents and
// opens the path anew, so it also sees a link that has been swapped, as Kubernetes does for a
// ConfigMap.
class WatchedFile {
 public:
  // It must change nothing if it fails.
  using Apply = std::function<absl::Status(std::string_view text)>;

  WatchedFile(const SettingFile& file, Apply apply, Metrics& metrics);

  // It blocks. With `force`, a text that has not changed counts as new. A file that cannot be read
  // or applied is logged once, and shows in a metric until it is mended.
  void Check(bool force);

 private:
  std::string_view setting_;
  std::string path_;
  Apply apply_;
  absl::StatusOr<std::string> last_;
  Gauge* ok_ = nullptr;  // Null if there is nothing to watch.
};

}  // namespace belfry
