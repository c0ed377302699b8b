import { el, note } from "./dom.js";
import { duration, plural, rate, sum } from "./format.js";

const position = (point) => point?.position && `${point.position.file}:${point.position.offset}`;

const stage = (name, tone, headline, detail) =>
  el("li", tone, el("h2", "", name), el("strong", "", headline), note(detail));

function retention(r) {
  if (!r) return "";
  if (r.purged) return "needed binlogs are purged";
  if (!r.kept_seconds) return "binlogs never expire";
  return r.left_seconds == null ? `binlogs kept ${duration(r.kept_seconds)}` : `${duration(r.left_seconds)} of binlogs left`;
}

// flow draws the stages that a change passes.
export function flow(report) {
  const { nodes, partitions, caches } = report;
  const down = (server) => report.unreachable?.includes(server);
  const server = (name, tone, headline, detail) =>
    down(name.toLowerCase()) ? stage(name, "bad", "Unreachable") : stage(name, tone, headline, detail);
  // Daemons report through Redis.
  const role = (name, active, headline, detail) => {
    if (down("redis")) return stage(name, "idle", "Unknown");
    if (!active.length) return stage(name, "bad", "Not running");
    return stage(name, active.some((n) => n.problems?.length) ? "warn" : "good", headline, detail);
  };

  const capturing = nodes.filter((n) => n.capturing);
  const standbys = nodes.filter((n) => !n.capturing && n.roles.includes("capture")).length;
  const workers = nodes.filter((n) => n.partitions > 0);
  const queued = partitions.length ? `${plural(sum(partitions, (p) => p.lag_records), "record")} waiting` : "Reachable";
  const right = caches.filter((c) => c.state === "ok").length;
  return [el("ol", "",
    server("MySQL", report.retention?.purged ? "warn" : "good", position(report.mysql) ?? "Reachable", retention(report.retention)),
    role("Capture", capturing, plural(sum(capturing, (n) => n.captured), "change"), standbys ? `${plural(standbys, "daemon")} standing by` : "no standby"),
    report.kafka && server("Kafka", "good", queued, partitions.length && plural(partitions.length, "partition")),
    role("Apply", workers, rate(sum(workers, (n) => n.applied_per_second)), plural(workers.length, "worker")),
    server("Redis", right === caches.length ? "good" : "warn", `${right} of ${plural(caches.length, "cache")} ok`,
      report.lag_seconds != null && `${duration(report.lag_seconds)} behind MySQL`))];
}
