// The page of `mir profile --html`. It is plain HTML and SVG, with no script.

#include <algorithm>
#include <cmath>
#include <ostream>

#include "markup.h"
#include "mir/support/format.h"
#include "profiler.h"

namespace mir::tools {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<style>
:root { color-scheme: light dark; --faint: #8884 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.3rem; overflow-wrap: anywhere } h2 { font-size: 1.1rem; margin-top: 2rem }
section { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: right; white-space: nowrap; vertical-align: top; border-bottom: 1px solid var(--faint) }
.text { text-align: left; white-space: normal; word-break: break-word; min-width: 9rem }
.share { width: 7rem; background: linear-gradient(90deg, #4682b466 var(--share), transparent 0) }
tr:target { background: #e69f0044 } summary { cursor: pointer } td summary { word-break: break-all } small, summary small { opacity: .7 }
i { display: inline-block; width: .7em; height: .7em; border-radius: 50%; margin-right: .4em }
svg { width: 100%; font-size: 13px; fill: currentColor } svg line { stroke: var(--faint) }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5 } circle { fill-opacity: .6 }
circle:hover { stroke: currentColor }
</style>
)";

// The slowest kinds get colours that the colour-blind can tell apart.
std::string_view colourOf(const Profile& profile, const std::string& kind) {
  constexpr std::array kColours = {"#0072b2", "#e69f00", "#009e73",
                                   "#cc79a7", "#d55e00", "#56b4e9"};
  for (size_t i = 0; i < std::min(kColours.size(), profile.kinds.size()); ++i) {
    if (profile.kinds[i].name == kind) return kColours[i];
  }
  return "#999";
}

std::string kindLabel(const Profile& profile, const std::string& kind) {
  return fmt::format(R"(<i style="background:{}"></i>{})", colourOf(profile, kind),
                     escapeMarkup(kind));
}

std::string namesOf(std::span<const std::string> sources) {
  if (sources.empty()) return "";
  if (sources.size() == 1) return escapeMarkup(sources[0]);
  std::string text = fmt::format("<details><summary>{} <small>and {} more</small></summary>",
                                 escapeMarkup(sources[0]), sources.size() - 1);
  for (const std::string& name : sources.subspan(1)) text += escapeMarkup(name) + "<br>";
  return text + "</details>";
}

// A logarithmic axis that spans whole decades.
struct Axis {
  double from;  // In pixels.
  double to;
  int least = INT32_MAX;
  int most = INT32_MIN;

  void include(double value) {
    least = std::min(least, static_cast<int>(std::floor(std::log10(value))));
    most = std::max(most, static_cast<int>(std::floor(std::log10(value))) + 1);
  }
  double operator()(double value) const {
    return from + (to - from) * (std::log10(value) - least) / (most - least);
  }
};

bool isDrawn(const Work& work) { return work.gigaflops() > 0 && work.bytes > 0; }

void drawAxes(const Axis& x, const Axis& y, std::ostream& out) {
  for (int power = x.least; power <= x.most; ++power) {
    out << fmt::format(
        R"(<line x1="{0:.1f}" x2="{0:.1f}" y1="{1}" y2="{2}"/><text x="{0:.1f}" y="418" text-anchor="middle">{3:g}</text>)",
        x(std::pow(10, power)), y.from, y.to, std::pow(10, power));
  }
  for (int power = y.least; power <= y.most; ++power) {
    out << fmt::format(
        R"(<line y1="{0:.1f}" y2="{0:.1f}" x1="{1}" x2="{2}"/><text y="{0:.1f}" x="58" dy="4" text-anchor="end">{3:g}</text>)",
        y(std::pow(10, power)), x.from, x.to, std::pow(10, power));
  }
  out << R"svg(<text x="500" y="442" text-anchor="middle">FLOP per byte</text>)svg"
         R"svg(<text transform="translate(14 208) rotate(-90)" text-anchor="middle">GFLOP/s</text>)svg";
}

// One roof for the smallest stream, and one for the largest.
void drawRoofs(const Profile& profile, const Axis& x, const Axis& y, std::ostream& out) {
  const double peak = profile.peakFlops / 1e9;
  out << fmt::format(R"(<text x="{}" y="{:.1f}" dy="-8" text-anchor="end">{:.0f} GFLOP/s</text>)",
                     x.to - 4, y(peak), peak);
  for (const auto& [bytes, rate] : profile.bandwidths) {
    const bool isSmallest = bytes == profile.bandwidths.begin()->first;
    if (!isSmallest && bytes != profile.bandwidths.rbegin()->first) continue;
    const double gigabytes = rate / 1e9;
    const double first = std::max(std::pow(10, x.least), std::pow(10, y.least) / gigabytes);
    const double left = x(first);
    const double bottom = y(first * gigabytes);
    const double ridge = x(peak / gigabytes);
    const double top = y(peak);
    out << fmt::format(R"(<polyline points="{:.1f},{:.1f} {:.1f},{:.1f} {},{:.1f}"/>)", left,
                       bottom, ridge, top, x.to, top);
    const double degrees = std::atan2(top - bottom, ridge - left) * 180 / M_PI;
    const int labelOffset = isSmallest ? -6 : 16;  // Above the slope, or below it.
    out << fmt::format(
        R"svg(<text transform="translate({:.1f} {:.1f}) rotate({:.1f})" x="12" y="{}">{:.0f} GB/s over {}</text>)svg",
        left, bottom, degrees, labelOffset, gigabytes, humanBytes(bytes));
  }
}

void drawKernels(const Profile& profile, const Axis& x, const Axis& y, std::ostream& out) {
  for (size_t i = 0; i < profile.kernels.size(); ++i) {
    const KernelProfile& kernel = profile.kernels[i];
    const Work& work = kernel.work;
    if (!isDrawn(work)) continue;
    const double share = work.seconds / profile.total.seconds;
    const double radius = std::clamp(50 * std::sqrt(share), 2.5, 30.0);
    out << fmt::format(R"(<a href="#k{}"><circle cx="{:.1f}" cy="{:.1f}" r="{:.1f}" fill="{}">)", i,
                       x(work.flops / work.bytes), y(work.gigaflops()), radius,
                       colourOf(profile, work.name));
    out << fmt::format("<title>{} {}&#10;{}&#10;{:.3f} ms, {:.0f}% of the limit</title>",
                       escapeMarkup(work.name), escapeMarkup(kernel.result),
                       escapeMarkup(kernel.sources.empty() ? "" : kernel.sources[0]),
                       1e3 * work.seconds, work.percentOfLimit());
    out << "</circle></a>\n";
  }
}

void writeRoofline(const Profile& profile, std::ostream& out) {
  const double peak = profile.peakFlops / 1e9;
  Axis x = {.from = 64, .to = 940};
  Axis y = {.from = 400, .to = 16};
  y.include(peak * 1.5);
  y.include(peak / 10);
  x.include(0.5);
  for (const auto& [bytes, rate] : profile.bandwidths) x.include(4 * profile.peakFlops / rate);
  for (const KernelProfile& kernel : profile.kernels) {
    if (!isDrawn(kernel.work)) continue;
    x.include(kernel.work.flops / kernel.work.bytes);
    y.include(kernel.work.gigaflops());
  }
  out << "<h2>Roofline</h2><p>Each circle is a kernel, and its area is its time. The roof is the "
         "best that this backend did here on a large product, and on streams that do and don't "
         "fit in the caches.</p>"
         R"(<svg viewBox="0 0 960 450" role="img" aria-label="Roofline">)";
  drawAxes(x, y, out);
  drawRoofs(profile, x, y, out);
  drawKernels(profile, x, y, out);
  out << "</svg><p>";
  for (const Work& kind : profile.kinds) {
    if (isDrawn(kind)) out << kindLabel(profile, kind.name) << "&emsp; ";
  }
  out << "</p>\n";
}

void openTable(std::string_view title, std::string_view labels, std::ostream& out) {
  out << fmt::format(
      "<h2>{}</h2><section><table><tr>{}<th>ms<th>Share<th>Launches<th>GFLOP/s<th>GB/s<th>Of "
      "limit\n",
      title, labels);
}

std::string figuresOf(const Profile& profile, const Work& work) {
  return fmt::format(
      R"(<td>{0:.3f}<td class="share" style="--share:{1:.1f}%">{1:.1f}%<td>{2}<td>{3:.1f}<td>{4:.1f}<td>{5:.0f}%)"
      "\n",
      1e3 * work.seconds, 100 * work.seconds / profile.total.seconds, work.launches,
      work.gigaflops(), work.gigabytes(), work.percentOfLimit());
}

enum class Remarks : uint8_t { Fired, Declined };

void writeRemarks(const Profile& profile, Remarks which, std::ostream& out) {
  constexpr size_t kMostUnfolded = 3;
  const bool fired = which == Remarks::Fired;
  std::map<std::string, std::vector<const Remark*>> byRule;
  for (const Remark& remark : profile.remarks) {
    if (remark.reason.empty() == fired) byRule[remark.rule].push_back(&remark);
  }
  out << fmt::format("<h2>What {} fused</h2>", fired ? "was" : "wasn't");
  if (byRule.empty()) out << (fired ? "<p>No rule fired.</p>" : "<p>No rule had a near miss.</p>");
  for (const auto& [rule, remarks] : byRule) {
    const bool isOpen = !fired && remarks.size() <= kMostUnfolded;
    out << fmt::format("<details{}><summary>{} <small>{} {} time{}</small></summary><table>",
                       isOpen ? " open" : "", escapeMarkup(rule), fired ? "fired" : "declined",
                       remarks.size(), remarks.size() == 1 ? "" : "s");
    for (const Remark* remark : remarks) {
      out << fmt::format(R"(<tr><td class="text">{}<td class="text">{})"
                         "\n",
                         remark->sources.empty() ? "(no named node)" : namesOf(remark->sources),
                         escapeMarkup(remark->reason));
    }
    out << "</table></details>\n";
  }
}

}  // namespace

void writePage(const Profile& profile, std::ostream& out) {
  out << kHead
      << fmt::format(
             "<title>{0}</title><h1>{0}</h1><p>A run takes <b>{1:.3f} ms</b>. One by one, its {2} "
             "kernels take {3:.3f} ms, "
             "and reach <b>{4:.0f}%</b> of this machine's limit. Times are medians of {5} "
             "runs.</p>\n",
             escapeMarkup(profile.title), 1e3 * profile.plainSeconds, profile.kernels.size(),
             1e3 * profile.total.seconds, profile.total.percentOfLimit(), profile.runs);
  if (profile.secondsWithoutPadding) {
    out << fmt::format(
        "<p>With --skip-padding, a run on these inputs takes <b>{:.3f} ms</b>.</p>\n",
        1e3 * *profile.secondsWithoutPadding);
  }
  writeRoofline(profile, out);
  openTable("By kind", R"(<th class="text">Kind)", out);
  for (const Work& work : profile.kinds)
    out << R"(<tr><td class="text">)" << kindLabel(profile, work.name) << figuresOf(profile, work);
  out << "</table></section>";
  openTable("By layer", R"(<th class="text">Layer)", out);
  for (const Work& work : profile.layers)
    out << R"(<tr><td class="text">)" << escapeMarkup(work.name) << figuresOf(profile, work);
  out << "</table></section>";
  writeRemarks(profile, Remarks::Declined, out);
  writeRemarks(profile, Remarks::Fired, out);
  openTable("Kernels, in order",
            R"(<th class="text">Kernel<th class="text">The model's nodes in it)", out);
  for (size_t i = 0; i < profile.kernels.size(); ++i) {
    const auto& [work, layer, result, sources, isFallback] = profile.kernels[i];
    out << fmt::format(
               R"(<tr id="k{}"><td class="text">{}<br><small>{}{}</small><td class="text">{})", i,
               kindLabel(profile, work.name), escapeMarkup(result),
               isFallback ? ", by the interpreter" : "", namesOf(sources))
        << figuresOf(profile, work);
  }
  out << "</table></section></html>\n";
}

}  // namespace mir::tools
