// The question browser. Data reaches the page only as text nodes.
const PAGE_SIZE = 25;
const COLOURS = 8;

const all = (root, selector) => [...root.querySelectorAll(selector)];
const thousands = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${thousands(number)} ${noun}${number === 1 ? "" : "s"}`;
const seconds = (time) => `${+time.toFixed(2)} s`;
const ticked = (root) => all(root, "input[name=run]:checked").map((input) => input.value);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

function once(make) {
  let value;
  return () => (value ??= make());
}

const questionData = once(() => {
  const binary = atob(document.getElementById("question-data").textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
});
const wholeFileRead = new Promise((resolve) => {
  if (document.readyState === "loading") addEventListener("DOMContentLoaded", resolve);
  else resolve();
});
const thumbnailData = once(() => JSON.parse(document.getElementById("thumbnail-data").textContent));

// One question

const badge = (number) => element("span", { className: `badge c${(number - 1) % COLOURS}` }, `${number}`);
const small = (text) => element("small", {}, text);
const tag = (text, kind = "") => element("span", { className: `tag ${kind}` }, text);
const block = (title, ...content) => element("div", {}, element("h4", {}, title), ...content);
const quoted = (text) => element("pre", { dir: "auto" }, text);

function standing({ correct, outcome }) {
  if (correct) return { kind: "right", sign: "✓", word: "right" };
  const reason = outcome.replace("_", " ");
  if (correct === false) return { kind: "wrong", sign: "✗", word: outcome === "answered" ? "wrong" : `wrong: ${reason}` };
  return outcome === "pending" ? { kind: "", sign: "…", word: reason } : { kind: "alert", sign: "!", word: reason };
}

function verdictText(answer, run) {
  const grader = answer.grader === "judge" ? "the judge" : "rule";
  if (answer.score !== undefined) return `scored ${answer.score} of 5 by the judge (right if ${run.passMark})`;
  if (answer.choice) return `chose ${answer.choice}, read by ${grader}`;
  return answer.outcome === "no_choice" ? `no choice found by ${grader}` : "";
}

function clipText({ label, name, start, end }) {
  const whole = !start && end === null;
  const span = whole ? "" : ` from ${seconds(start ?? 0)} to ${end === null ? "its end" : seconds(end)}`;
  return `${label && `${label}: `}${name}${span}`;
}

function stripView({ video, clip, times }) {
  const { images, problems } = thumbnailData();
  const stored = new Map(images[video]);
  const shown = times.filter((time) => stored.has(time));
  const thinned = shown.length > 0 && shown.length < times.length;
  const shuffled = times.some((time, at) => time < times[at - 1]);
  const caption = [
    clipText(clip),
    `${counted(times.length, "frame")} sent${shuffled ? " in this order" : ""}`,
    thinned && `${shown.length} shown`,
    problems[video] && `no thumbnails: video ${problems[video]}`,
  ];
  const frame = (time) => {
    const image = element("img", { src: `data:image/jpeg;base64,${stored.get(time)}`, alt: `Frame at ${seconds(time)}` });
    return element("li", {}, image, seconds(time));
  };
  const list = element("p", {}, times.map(seconds).join(", "));
  return element(
    "div",
    { className: "strip" },
    small(caption.filter(Boolean).join(" · ")),
    shown.length > 0 && element("ol", { tabIndex: 0, ariaLabel: `Frames of ${clip.label || clip.name}` }, shown.map(frame)),
    shown.length < times.length && element("details", {}, element("summary", {}, "Times of all frames"), list),
  );
}

function mediaView(question, answer, run, strips) {
  if (answer.strips?.length) return answer.strips.map((number) => stripView(strips[number]));
  if (answer.reply === undefined || !question.clips.length) return null;
  if (run.input === "none") return small("No video was sent.");
  if (run.input !== "video") return small("The run has no record of what the model saw.");
  return small(`Sent as video, so the provider chose the frames: ${question.clips.map(clipText).join("; ")}.`);
}

function answerView(question, answer, run, media) {
  const { kind, word } = standing(answer);
  const facts = [
    run.trials > 1 && `trial ${answer.trial + 1}`,
    verdictText(answer, run),
    answer.latency !== undefined && seconds(answer.latency),
    answer.cost && `$${answer.cost.toLocaleString("en", { maximumSignificantDigits: 2 })}`,
  ];
  const texts = [
    answer.reply !== undefined && block("Reply", answer.reply ? quoted(answer.reply) : small("No text.")),
    answer.verdict && block("The judge's verdict", quoted(answer.verdict)),
    answer.error && block("Error", quoted(answer.error)),
  ];
  const name = element("span", { className: "named" }, badge(answer.run), run.label);
  return element(
    "div",
    { className: "answer" },
    element("header", {}, name, tag(word, kind), small(facts.filter(Boolean).join(" · "))),
    media,
    texts.some(Boolean) && element("div", { className: "pair" }, texts),
  );
}

function goldView({ gold, options }) {
  if (!options.length) return block("Gold answer", quoted(gold));
  const option = ([letter, text, distractor]) => {
    const mark = letter === gold ? tag("gold", "right") : distractor && tag(distractor);
    return element("li", { className: letter === gold ? "gold" : "" }, element("b", {}, `${letter}. `), text, mark);
  };
  return block(`Gold answer: ${gold}`, element("ul", { className: "options" }, options.map(option)));
}

function detailView(question, answers, runs, strips) {
  const prompts = question.prompts.map((prompt, number) => {
    const users = [...new Set(answers.filter((answer) => answer.prompt === number).map((answer) => answer.run))];
    return users.length > 0 && block(["Prompt", ...(question.prompts.length > 1 ? users.map(badge) : [])], quoted(prompt));
  });
  const answerViews = answers.map((answer) => {
    const run = runs[answer.run - 1];
    const first = answers.find((other) => `${other.strips}` === `${answer.strips}`);
    const repeated = answer.strips?.length && first !== answer;
    const media = repeated ? small(["The same frames as ", badge(first.run)]) : mediaView(question, answer, run, strips);
    return answerView(question, answer, run, media);
  });
  return element(
    "div",
    { className: "detail" },
    question.tags.length > 0 && element("div", { className: "tags" }, question.tags.map((pair) => tag(pair.join(": ")))),
    element("div", { className: "pair" }, prompts, goldView(question)),
    answerViews,
  );
}

function questionView(question, answers, runs, strips) {
  const mark = (answer) => {
    const { kind, sign, word } = standing(answer);
    const title = `${runs[answer.run - 1].label}: ${word}`;
    const text = runs.length > 1 ? `${answer.run} ${sign}` : `${sign} ${word}`;
    return Object.assign(tag(text, kind), { title, role: "img", ariaLabel: title });
  };
  const summary = element(
    "summary",
    {},
    element("code", {}, question.id),
    element("span", { className: "stem-text", dir: "auto" }, question.text),
    element("span", { className: "marks" }, answers.map(mark)),
  );
  const view = element("details", { className: "question" }, summary);
  const fill = () => wholeFileRead.then(() => view.append(detailView(question, answers, runs, strips)));
  view.addEventListener("toggle", fill, { once: true });
  return view;
}

// Searching and paging

const FILTERS = {
  all: () => true,
  wrong: (answers) => answers.some((answer) => answer.correct === false),
  failed: (answers) => answers.some((answer) => answer.outcome === "failed"),
  unjudged: (answers) => answers.some((answer) => answer.outcome === "unjudged"),
  disagree: (answers) =>
    answers.some((right) => right.correct && answers.some((other) => other.correct === false && other.run !== right.run)),
};

function mentions(question, answers, words) {
  const searchable = (texts) => texts.flat(2).join("\n").toLowerCase();
  const { id, text, gold, options, prompts, tags, clips } = question;
  question.searched ??= searchable([
    [id, text, gold, prompts],
    options.map(([, option]) => option),
    tags.map(([, value]) => value),
    clips.map(({ name }) => name),
  ]);
  for (const answer of answers) answer.searched ??= searchable([answer.reply, answer.verdict, answer.error]);
  return words.every((word) => [question, ...answers].some(({ searched }) => searched.includes(word)));
}

function fillCategories(select, questions) {
  const MOST_VALUES = 100;
  const values = new Map();
  for (const [name, value] of questions.flatMap((question) => question.tags)) {
    values.set(name, (values.get(name) ?? new Set()).add(value));
  }
  for (const [name, found] of values) {
    if (found.size < 2 || found.size > MOST_VALUES) continue;
    const sorted = [...found].sort(new Intl.Collator("en", { numeric: true }).compare);
    select.append(element("optgroup", { label: name }, sorted.map((value) => new Option(value, JSON.stringify([name, value])))));
  }
  select.hidden = select.length === 1;
}

async function startBrowser(section, position) {
  const { benchmarks, strips } = await questionData();
  const { runs, questions } = benchmarks[position];
  const form = section.querySelector("form");
  const buttons = all(section, "[data-step]");
  let found = [];
  let page = 0;
  const exists = (number) => number >= 0 && number * PAGE_SIZE < found.length;

  function draw() {
    const start = page * PAGE_SIZE;
    const shown = found.slice(start, start + PAGE_SIZE);
    section.querySelector(".list").replaceChildren(...shown.map(([question, answers]) => questionView(question, answers, runs, strips)));
    section.querySelector("[role=status]").textContent = shown.length
      ? `${thousands(start + 1)} to ${thousands(start + shown.length)} of ${counted(found.length, "question")}`
      : "No question matches.";
    for (const button of buttons) {
      button.hidden = found.length <= PAGE_SIZE;
      // Not `disabled`, which would drop the keyboard's focus on the last page.
      button.setAttribute("aria-disabled", !exists(page + Number(button.dataset.step)));
    }
  }

  function filter() {
    const { search, tag: category, show } = form.elements;
    const included = new Set(runs.length > 1 ? ticked(form).map(Number) : [1]);
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const [name, value] = category.value ? JSON.parse(category.value) : [];
    const matching = questions
      .filter(({ tags }) => !category.value || tags.some((pair) => pair[0] === name && pair[1] === value))
      .map((question) => [question, question.answers.filter((answer) => included.has(answer.run))])
      .filter(([question, answers]) => answers.length && (!words.length || mentions(question, answers, words)));
    const passing = (kind) => matching.filter(([, answers]) => FILTERS[kind](answers));
    for (const count of all(form, "[data-count]")) count.textContent = thousands(passing(count.dataset.count).length);
    found = passing(show.value);
    page = 0;
    draw();
  }

  fillCategories(form.elements.tag, questions);
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const button of buttons) {
    button.addEventListener("click", () => {
      if (!exists(page + Number(button.dataset.step))) return;
      page += Number(button.dataset.step);
      draw();
      section.scrollIntoView();
    });
  }
  filter();
}
