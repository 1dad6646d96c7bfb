#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/clock.h"

namespace belfry {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;

// The registry of a program's metrics, which includes the standard ones about its process. Metrics
// may be updated on any thread. A label's values must come from a fixed set, never from a client.
class Metrics {
 public:
  Metrics();

  Counter& AddCounter(const std::string& name, const std::string& help,
                      const prometheus::Labels& labels = {});
  Gauge& AddGauge(const std::string& name, const std::string& help,
                  const prometheus::Labels& labels = {});
  // Adds a histogram of seconds, with buckets from 100 µs to 10 s.
  Histogram& AddLatency(const std::string& name, const std::string& help,
                        const prometheus::Labels& labels = {});
  // Adds a gauge whose value `read` supplies at each scrape, on the scraping thread. Add all such
  // gauges before the first scrape.
  void AddReading(const std::string& name, const std::string& help, std::function<double()> read,
                  const prometheus::Labels& labels = {});

  // Returns every metric in Prometheus's text format.
  std::string Scrape();

 private:
  prometheus::Registry registry_;
  std::vector<std::pair<Gauge*, std::function<double()>>> readings_;
};

// Records how long an operation takes, in two histograms of one name: one for successes, and one
// for failures.
class Outcomes {
 public:
  Outcomes(Metrics& metrics, const std::string& name, const std::string& help)
      : ok_(metrics.AddLatency(name, help, {{"outcome", "ok"}})),
        failed_(metrics.AddLatency(name, help, {{"outcome", "failed"}})) {}

  void Observe(bool ok, Time start) const {
    (ok ? ok_ : failed_).Observe(std::chrono::duration<double>(Clock::now() - start).count());
  }

 private:
  Histogram& ok_;
  Histogram& failed_;
};

}  // namespace belfry
