import { el, svg } from "./dom.js";
import { duration, rate, secondsBetween, sum } from "./format.js";

// The charts span from the shortest to the longest of these, in seconds, as samples gather.
const shortest = 30;
const longest = 300;
// Samples further apart than this are not joined: the tab was hidden, or the daemon away.
const gap = 15;

const readsOf = (node) => sum(Object.values(node.reads ?? {}), (r) => r.local_hits + r.redis_hits + r.misses);

// readRate compares each daemon with its own earlier report, so that a restart makes no spike.
function readRate(before, report) {
  const rates = report.nodes.flatMap((node) => {
    const was = before?.nodes.find((n) => n.name === node.name && n.started === node.started);
    const elapsed = was && secondsBetween(was.reported, node.reported);
    return elapsed > 0 ? [(readsOf(node) - readsOf(was)) / elapsed] : [];
  });
  return rates.length ? sum(rates, (r) => r) : null;
}

// Charts keeps the samples, which start when the page is opened.
export class Charts {
  #samples = [];
  #last;

  add(report) {
    if (report.time === this.#last?.time) return;
    const at = Date.parse(report.time) / 1000;
    this.#samples = this.#samples.filter((s) => s.at < at && s.at >= at - longest);
    this.#samples.push({
      at,
      lag: report.lag_seconds,
      applied: report.nodes.length ? sum(report.nodes, (n) => n.applied_per_second) : null,
      reads: readRate(this.#last, report),
    });
    this.#last = report;
  }

  draw() {
    const charts = [this.#chart("lag", "Lag", duration, 0.01), this.#chart("applied", "Changes applied", rate, 10)];
    if (this.#last.nodes.some((n) => n.gateway)) charts.push(this.#chart("reads", "Gateway reads", rate, 10));
    return charts;
  }

  #chart(field, title, format, leastTop) {
    const latest = this.#samples.at(-1);
    const span = Math.max(latest.at - this.#samples[0].at, shortest);
    const top = roundUp(Math.max(leastTop, ...this.#samples.map((s) => s[field] ?? 0)));
    const x = (s) => (100 - (100 * (latest.at - s.at)) / span).toFixed(2);
    const y = (s) => (100 - (100 * s[field]) / top).toFixed(2);
    const paths = stretches(this.#samples, field).flatMap((stretch) => {
      const line = `M${stretch.map((s) => `${x(s)} ${y(s)}`).join("L")}h0`; // h0 makes a lone sample a dot
      return [
        svg("path", { class: "area", d: `${line}V100H${x(stretch[0])}Z` }),
        svg("path", { class: "line", d: line }),
      ];
    });
    return el("section", `chart ${field}`,
      el("div", "title", el("h2", "", title), el("strong", "", format(latest[field]))),
      el("div", "axis", format(top)),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${title} over the last ${duration(span)}` },
        svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }), ...paths),
      el("div", "axis", el("span", "", `${duration(span)} ago`), el("span", "", "now")));
  }
}

// stretches splits samples wherever a value is not known.
function stretches(samples, field) {
  const all = [];
  samples.forEach((sample, i) => {
    if (sample[field] == null) return;
    const before = samples[i - 1];
    if (before?.[field] == null || sample.at - before.at > gap) all.push([]);
    all.at(-1).push(sample);
  });
  return all;
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 5, 10].find((step) => step * unit >= value);
}
