// Decodes what payload.py encodes.

const ARRAY_TYPES = { bool: Uint8Array, int8: Int8Array, int32: Int32Array, float32: Float32Array, float64: Float64Array };

export async function decodeColumns(value) {
  if (value === null || typeof value !== "object" || Array.isArray(value)) return value;
  if (!("deflate" in value)) {
    const entries = Object.entries(value).map(async ([key, item]) => [key, await decodeColumns(item)]);
    return Object.fromEntries(await Promise.all(entries));
  }
  const compressed = new Blob([Uint8Array.fromBase64(value.deflate)]).stream();
  const content = new Response(compressed.pipeThrough(new DecompressionStream("deflate")));
  return value.dtype === "json" ? content.json() : new ARRAY_TYPES[value.dtype](await content.arrayBuffer());
}
