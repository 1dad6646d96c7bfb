#include "common/runtime/metrics.h"

#include <prometheus/text_serializer.h>

#include "common/runtime/process.h"
#include "common/runtime/resources.h"

namespace belfry {

Metrics::Metrics() {
  AddGauge("belfry_build_info", "Always 1.", {{"version", std::string(Version())}}).Set(1);
  AddGauge("process_start_time_seconds", "When the process started.").SetToCurrentTime();
  AddReading("process_resident_memory_bytes", "Resident memory.", ResidentBytes);
  AddReading("process_open_fds", "Open files, sockets included.", OpenFiles);
  AddReading("process_max_fds", "The limit on open files.", UsableFiles);
}

Counter& Metrics::AddCounter(const std::string& name, const std::string& help,
                             const prometheus::Labels& labels) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry_).Add(labels);
}

Gauge& Metrics::AddGauge(const std::string& name, const std::string& help,
                         const prometheus::Labels& labels) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry_).Add(labels);
}

Histogram& Metrics::AddLatency(const std::string& name, const std::string& help,
                               const prometheus::Labels& labels) {
  const Histogram::BucketBoundaries bounds{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005,
                                           0.01,   0.025,   0.05,   0.1,   0.25,   0.5,
                                           1,      2.5,     5,      10};
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry_).Add(labels, bounds);
}

void Metrics::AddReading(const std::string& name, const std::string& help,
                         std::function<double()> read, const prometheus::Labels& labels) {
  readings_.emplace_back(&AddGauge(name, help, labels), std::move(read));
}

std::string Metrics::Scrape() {
  for (const auto& [gauge, read] : readings_) gauge->Set(read());
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

}  // namespace belfry
