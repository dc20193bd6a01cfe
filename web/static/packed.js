// Reads the text in a blob that gzip has compressed.
export const unpack = (blob) => new Response(blob.stream().pipeThrough(new DecompressionStream("gzip"))).text();
