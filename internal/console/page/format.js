export const unknown = "–";

const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const rounded = (n) => Number(n.toPrecision(3));

export const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);
export const secondsBetween = (from, to) => (Date.parse(to) - Date.parse(from)) / 1000;

export function count(n) {
  if (n == null) return unknown;
  return n < 100_000 ? plain.format(n) : compact.format(n);
}

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const rate = (n) => (n == null ? unknown : `${count(n)}/s`);
export const percent = (share) => `${rounded(100 * share)}%`;

export function duration(seconds) {
  if (seconds == null) return unknown;
  if (seconds < 1) return `${Math.round(Math.max(seconds, 0) * 1000)} ms`;
  if (seconds < 120) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 2 * 3600) return `${Math.round(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${rounded(n / 1024 ** power)} ${units[power]}`;
}
