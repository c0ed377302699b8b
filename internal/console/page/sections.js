import { badge, bar, code, el, note, table } from "./dom.js";
import { bytes, count, duration, percent, plural, rate, secondsBetween, sum, unknown } from "./format.js";

const hotKeysShown = 10;
const tones = {
  ok: "good", resyncing: "warn", behind: "bad", stopped: "bad",
  done: "good", running: "warn", failed: "bad",
};
const state = (name) => badge(tones[name] ?? "idle", name);
const name = (text) => el("b", "", text);

// problems sets what a fix has between backquotes as code.
export function problems(list) {
  return list.map(({ problem, fix }) => el("div", "problem",
    el("strong", "", problem),
    fix && el("p", "", name("What to do: "), fix.split("`").map((part, i) => (i % 2 ? code(part) : part)))));
}

function hitRatio(nodes, cache) {
  const total = (field) => sum(nodes, (n) => n.reads?.[cache.name]?.[field]);
  const [local, redis, filtered] = ["local_hits", "redis_hits", "filtered"].map(total);
  const reads = local + redis + total("misses");
  if (!reads) return nodes.length ? note("no gateway reads") : unknown;
  return [
    el("div", "meter", name(percent((local + redis) / reads)), bar(["local", local / reads], ["redis", redis / reads], ["filtered", filtered / reads])),
    note(`${plural(reads, "read")}, ${count(total("loads"))} loaded`),
  ];
}

function audit(nodes, cache) {
  const audits = nodes.flatMap((n) => n.audits ?? []).filter((a) => a.cache === cache.name);
  if (!audits.length) return unknown;
  const wrong = sum(audits, (a) => a.wrong);
  return [wrong ? badge("bad", `${count(wrong)} wrong`) : "0 wrong", note(`${count(sum(audits, (a) => a.compared))} compared`)];
}

function caches({ caches, nodes }) {
  const legend = el("div", "legend", [["local", "local tier"], ["redis", "Redis"], ["filtered", "filter"], ["missed", "miss"]]
    .map(([tier, label]) => el("span", "", el("i", tier), label)));
  return table("Caches", legend, caches, [
    ["Cache", (c) => [name(c.name), note(code(c.key))]],
    ["State", (c) => [state(c.state), note(c.reason)]],
    ["Hit ratio", (c) => hitRatio(nodes, c), "gauge"],
    ["Stale at most", (c) => duration(c.staleness_seconds), "number"],
    ["Audit", (c) => audit(nodes, c), "number"],
  ]);
}

function hot({ hot_keys: keys = [] }) {
  return table("Hot keys", keys.length > hotKeysShown && note(`the hottest ${hotKeysShown} of ${keys.length}`), keys.slice(0, hotKeysShown), [
    ["Key", (k) => code(k.key)],
    ["Cache", (k) => k.cache, "word"],
    ["Reads", (k) => rate(k.per_second), "number"],
  ]);
}

function buffer({ nodes }) {
  return table("Write buffer", "", nodes.filter((n) => n.buffer), [
    ["Daemon", (n) => [name(n.name), note(n.buffer.owner ? "owner" : "standby")]],
    ["Pending", ({ buffer: b }) => [count(b.pending), note(b.pending && `oldest ${duration(b.oldest_seconds)}`)], "number"],
    ["Parked", ({ buffer: b }) => (b.parked ? badge("bad", count(b.parked)) : "0"), "number"],
    ["Size", ({ buffer: b }) => [bytes(b.bytes), note(`of ${bytes(b.max_bytes)}`)], "number"],
  ]);
}

function filterState(f) {
  if (!f.serving) return [badge("warn", f.building ? "building" : "not built"), note("lets every read through")];
  if (f.lost_shards) return [badge("warn", "serving"), note(`without ${f.lost_shards} of ${plural(f.shards, "shard")}`)];
  return [badge("good", "serving"), note(f.building && "being replaced")];
}

function filters({ filters }) {
  const serving = (cell) => (f) => (f.serving ? cell(f) : unknown);
  return table("Filters", "", filters, [
    ["Cache", (f) => [name(f.cache), note(f.kind)]],
    ["State", filterState],
    ["Keys", serving((f) => [bar(["redis", f.keys / f.capacity]), note(`about ${count(f.keys)}, room for ${count(f.capacity)}`)]), "gauge"],
    ["Error rate", serving((f) => [f.error_rate < 1e-5 ? "< 0.001%" : percent(f.error_rate), note(`limit ${percent(f.configured_error_rate)}`)]), "number"],
    ["Size", serving((f) => bytes(f.bytes)), "number"],
  ]);
}

function warming({ warming, time }) {
  const progress = (run) => [
    bar(["redis", run.state === "done" ? 1 : run.keys / run.total]),
    note(`${plural(run.keys, "key")}${run.total > run.keys ? ` of about ${count(run.total)}` : ""}, ${count(run.loaded)} loaded`),
  ];
  const share = (worker) => el("div", "share", el("span", "", worker.name), el("span", "", count(worker.keys)));
  return table("Warm-up", "", warming, [
    ["Cache", (run) => [name(run.cache), note(run.trigger)]],
    ["State", (run) => [state(run.state), note(run.error || (run.state !== "running" && `${duration(secondsBetween(run.updated, time))} ago`))]],
    ["Progress", progress, "gauge"],
    ["Keys by worker", (run) => run.workers?.map(share) ?? unknown],
    ["Rate", (run) => rate(run.keys / Math.max(secondsBetween(run.started, run.updated), 0.001)), "number"],
  ]);
}

function doing(node) {
  const work = [
    node.starting && "starting", node.capturing && "capturing",
    node.partitions && `applying ${plural(node.partitions, "partition")}`, node.gateway && "gateway",
  ];
  return [
    work.filter(Boolean).join(", ") || "standing by",
    node.problems?.length && el("div", "", badge("bad", `failing: ${node.problems.map((p) => p.job).join(", ")}`)),
  ];
}

function nodes({ nodes, time }) {
  return table("Daemons", "", nodes, [
    ["Daemon", (n) => [name(n.name), note(n.version)]],
    ["Doing", doing],
    ["Up", (n) => duration(secondsBetween(n.started, time)), "number"],
    ["Applied", (n) => count(n.applied), "number"],
    ["Resyncs", (n) => count(n.resyncs), "number"],
    ["Rewinds", (n) => count(n.rewinds), "number"],
  ]);
}

// Each fills the element of that id.
export const tables = { caches, hot, buffer, filters, warming, nodes };
