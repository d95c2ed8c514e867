// The questions and pictures that a report holds. served.js offers the same from `asynceval view`.
const embedded = (id) => document.getElementById(id).textContent;

const questionData = once(() => {
  const binary = atob(embedded("question-data"));
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
});

const wholeFileRead = new Promise((resolve) => {
  if (document.readyState === "loading") addEventListener("DOMContentLoaded", resolve);
  else resolve();
});
const thumbnailData = once(() => wholeFileRead.then(() => JSON.parse(embedded("thumbnail-data"))));

const store = {
  benchmark: async (key) => (await questionData()).benchmarks[key],

  async detail(_, question) {
    const [{ strips }, { images, problems }] = await Promise.all([questionData(), thumbnailData()]);
    const strip = (number) => {
      const { source, times } = strips[number];
      const held = new Map(images[source]);
      const pictures = times.map((time) => held.has(time) && `data:image/jpeg;base64,${held.get(time)}`);
      return { ...strips[number], pictures, problem: problems[source] };
    };
    return { question, strip, players: [] };
  },

  follow() {},
};
