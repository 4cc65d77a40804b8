// Numbers and labels as the page prints them.

export function formatNumber(value, digitCount = 6) {
  if (!Number.isFinite(value)) return "";
  if (value !== 0 && Math.abs(value) < 1e-4) return Number(value.toPrecision(3)).toExponential();
  const precision = Math.abs(value) >= 10 ** digitCount ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digitCount };
  return value.toLocaleString("en-US", precision);
}

export const formatSeconds = (value, digitCount = 4) => `${formatNumber(value, digitCount)} s`;

export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export const truncateLabel = (text) => (text.length > 28 ? `${text.slice(0, 14)}…${text.slice(-13)}` : text);
