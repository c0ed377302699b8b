import { Charts } from "./charts.js";
import { badge, show } from "./dom.js";
import { flow } from "./flow.js";
import { plural } from "./format.js";
import { problems, tables } from "./sections.js";

const interval = 2000;
const patience = 40_000; // longer than the daemon waits for servers that hang
const charts = new Charts();

function announce(tone, verdict, list) {
  document.title = `${verdict} · cachesync`;
  // A screen reader speaks every change.
  if (document.getElementById("verdict").textContent !== verdict) show("verdict", [badge(tone, verdict)]);
  show("problems", problems(list));
}

function draw(report) {
  const wrong = report.problems.length;
  announce(wrong ? "bad" : "good", wrong ? plural(wrong, "problem") : "All is well", report.problems);
  show("name", report.name === "cachesync" ? [] : [report.name]);
  show("flow", flow(report));
  charts.add(report);
  show("charts", charts.draw());
  for (const [id, section] of Object.entries(tables)) show(id, section(report));
}

async function refresh() {
  try {
    // fetch refuses an address with a password in it, which a relative one would inherit.
    const address = new URL("report.json", location.origin + location.pathname);
    const response = await fetch(address, { signal: AbortSignal.timeout(patience) });
    if (!response.ok) throw new Error(`${response.status} ${response.statusText}`);
    draw(await response.json());
    document.body.classList.remove("stale");
  } catch (error) {
    document.body.classList.add("stale");
    announce("bad", "No report", [{
      problem: `this daemon gives no report (${error.message}), so anything below is old`,
      fix: "open another daemon's console, or run `cachesync status`",
    }]);
  }
}

// A hidden tab asks for nothing.
for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, interval));
  if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}
