#include "bench/gbench.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using Reporter = benchmark::BenchmarkReporter;

/* Longer than any --benchmark_min_time, so that sizing a failed case stops at once. */
constexpr double ample_seconds = 1e6;

std::vector<Reporter::Run> all_runs;
int64_t families_so_far;
std::string latest_text;

struct Case {
    rig_gbench_case *timed;
    bool failed;
};

/* A failure does not use SkipWithError: version 1.7 aborts if only some repetitions have one. */
void repeat(Case &subject, benchmark::State &state) {
    while (state.KeepRunningBatch(state.max_iterations)) {
        rig_gbench_reading reading = {};
        auto passes = static_cast<uint64_t>(state.max_iterations);
        subject.failed =
            subject.failed || !subject.timed->repeat(subject.timed->context, passes, &reading);
        state.SetIterationTime(subject.failed ? ample_seconds
                                              : reading.pass_seconds * static_cast<double>(passes));
        for (const auto &counter : reading.counters) {
            if (counter.name)
                state.counters[counter.name] = counter.value;
        }
    }
}

/* Keeps the runs of every call of `run`, so that one report can hold them all. */
class Collector : public Reporter {
  public:
    explicit Collector(std::vector<Case> &cases) : cases_(cases) {
    }

    bool ReportContext(const Context &) override {
        return true;
    }

    void ReportRuns(const std::vector<Run> &runs) override {
        for (Case &subject : cases_) {
            if (subject.failed || runs.empty() ||
                runs[0].run_name.function_name != subject.timed->name)
                continue;
            subject.timed->repetitions = static_cast<size_t>(runs[0].repetitions);
            for (Run run : runs) {
                run.family_index = families_so_far + (&subject - cases_.data());
                /* The library's CPU clock would count the set-up, and miss a child process. */
                run.cpu_accumulated_time = run.real_accumulated_time;
                /* A counter that is always 0 varies by NaN, which is not JSON. */
                for (auto &[name, counter] : run.counters)
                    counter.value = std::isnan(counter.value) ? 0 : counter.value;
                all_runs.push_back(run);
            }
        }
    }

  private:
    std::vector<Case> &cases_;
};

/* Version 1.8 wants "0.5s" where earlier ones want "0.5". Either is accepted here. */
std::string respell_min_time(std::string flag) {
    if (flag.rfind("--benchmark_min_time=", 0) != 0 || flag.back() == 'x')
        return flag;
    if (flag.back() == 's')
        flag.pop_back();
    return MIN_TIME_TAKES_UNIT ? flag + "s" : flag;
}

bool start(const char *const *flags, rig_message *why) {
    for (; *flags; flags++) {
        static char program[] = "allocrig";
        std::string flag = respell_min_time(*flags);
        char *arguments[] = {program, flag.data(), nullptr};
        int count = 2;
        try {
            /* After its help text the library would exit with 0, so this does not return. */
            benchmark::Initialize(&count, arguments, [] { throw std::invalid_argument("usage"); });
        } catch (const std::invalid_argument &) {
            count = 2;
        }
        if (count > 1) {
            std::snprintf(why->text, sizeof why->text, "it does not take %s", *flags);
            return false;
        }
    }
    return true;
}

const char *run(rig_gbench_case *timed, size_t count) {
    std::vector<Case> cases(count);
    // NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): the library owns what it registers.
    for (size_t i = 0; i < count; i++) {
        cases[i].timed = &timed[i];
        auto body = [&subject = cases[i]](benchmark::State &state) { repeat(subject, state); };
        benchmark::RegisterBenchmark(timed[i].name, body)->UseManualTime();
    }
    // NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)
    Collector collector(cases);
    std::ostringstream output;
    std::ostringstream unmatched_filter;
    collector.SetOutputStream(&output);
    collector.SetErrorStream(&unmatched_filter);
    benchmark::RunSpecifiedBenchmarks(&collector);
    benchmark::ClearRegisteredBenchmarks();
    families_so_far += static_cast<int64_t>(count);
    latest_text = output.str();
    return latest_text.c_str();
}

const char *render(Reporter &&reporter) {
    std::ostringstream output;
    std::ostringstream machine_description;
    reporter.SetOutputStream(&output);
    reporter.SetErrorStream(&machine_description);
    Reporter::Context context;
    context.name_field_width = 0;
    for (const Reporter::Run &kept : all_runs)
        context.name_field_width = std::max(context.name_field_width, kept.benchmark_name().size());
    reporter.ReportContext(context);
    reporter.ReportRuns(all_runs);
    reporter.Finalize();
    latest_text = output.str();
    return latest_text.c_str();
}

const char *report(const char *format) {
    if (std::string(format) == "console")
        return render(benchmark::ConsoleReporter(benchmark::ConsoleReporter::OO_None));
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    if (std::string(format) == "csv")
        return render(benchmark::CSVReporter());
#pragma GCC diagnostic pop
    return render(benchmark::JSONReporter());
}

} // namespace

extern "C" __attribute__((visibility("default")))
const rig_gbench rig_gbench_table = {start, run, report};
