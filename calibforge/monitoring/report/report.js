"use strict";
// Text from the run enters the page only through `element`, as text nodes.

const PAGE = 25;
const UNSAFE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const DIFF_CLASSES = { "+": "added", "-": "removed", "@": "hunk", "…": "hunk" };
const ORDERS = {
  oldest: (a, b) => a.position - b.position,
  newest: (a, b) => b.position - a.position,
  rounds: (a, b) => b.outcomes.length - a.outcomes.length,
  cost: (a, b) => b.usd - a.usd,
};

const byId = (id) => document.getElementById(id);
const spaced = (name) => name.replaceAll("_", " ");
const money = (usd) => `$${usd.toFixed(usd > 0 && usd < 0.01 ? 4 : 2)}`;
const escaped = (character) => `\\u{${character.charCodeAt(0).toString(16)}}`;
const printable = (text) => text.replaceAll("\r\n", "\n").replace(UNSAFE, escaped);

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  for (const child of children.flat(2).filter(Boolean)) {
    node.append(typeof child === "string" ? printable(child) : child);
  }
  return node;
}

function unpack(script) {
  const binary = atob(script.textContent);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

const pill = (kind, text) => element("span", `pill ${kind}`, text);
const statusPill = (status) => pill(status, status === "discarded" ? "dropped" : status);
const labelled = (label, text) => text && element("p", "labelled", element("b", "", `${label} `), text);

function link(href, ...children) {
  return Object.assign(element("a", "", children), { href, rel: "noreferrer" });
}

function sourceView({ url, title }) {
  const name = title ? `${title} (${url})` : url;
  return element("li", "", /^https?:\/\//i.test(url) ? link(url, name) : name);
}

function changeView(change, open) {
  const title = [element("code", "", change.path), element("span", "muted", ` ${change.status}, ${change.summary}`)];
  if (!change.diff) return element("p", "file", title);
  const lines = change.diff.split(/\r?\n/).map((line) => element("span", DIFF_CLASSES[line[0]] ?? "", line));
  const view = element("details", "file", element("summary", "", title), element("pre", "diff", lines));
  return Object.assign(view, { open });
}

function rolloutView(rollout) {
  const notes = [
    labelled("Failed tests", rollout.failed_tests.join(", ")),
    labelled("Cheats", rollout.cheats.join("\n")),
    labelled("It said", rollout.self_assessment),
    labelled(rollout.sound ? "Diagnosis" : "Unsound", rollout.diagnosis),
  ];
  const who = element("b", "", ` ${rollout.role} ${rollout.model} #${rollout.sample} `);
  return element("div", "rollout", pill(rollout.outcome, rollout.outcome), who, rollout.result, notes);
}

function chapterView(chapter, index) {
  const round = chapter.outcome && pill(chapter.outcome, `round ${chapter.round}: ${spaced(chapter.outcome)}`);
  return element(
    "section",
    "chapter",
    element("h3", "", `Revision ${chapter.revision} `, round, element("span", "muted", ` ${chapter.scores}`)),
    labelled("Author's note", chapter.note),
    chapter.changes.map((change) => changeView(change, index > 0)),
    [...chapter.problems, ...chapter.incidents].map((problem) => element("p", "problem", problem)),
    chapter.rollouts.map(rolloutView),
    labelled("Back to the author:", chapter.sent_back),
  );
}

function storyView(story) {
  return [
    element("h2", "", `${story.id} `, statusPill(story.status), story.demo && pill("too_easy", "demo data")),
    element("p", "muted", [story.domain, story.tags.join(", "), money(story.usd)].filter(Boolean).join(" · ")),
    labelled("Clue", story.clue),
    labelled("Result", story.why),
    story.sources.length && [element("h3", "", "Sources"), element("ul", "", story.sources.map(sourceView))],
    story.instruction && [element("h3", "", "Instruction"), element("pre", "instruction", story.instruction)],
    story.revisions.map(chapterView),
  ];
}

function rowView(task) {
  const marks = task.outcomes.map((outcome) =>
    Object.assign(element("i", `mark ${outcome}`), { title: spaced(outcome) }),
  );
  return element(
    "tr",
    "",
    element("td", "task", link(`#${encodeURIComponent(task.id)}`, task.id), element("div", "muted", task.clue)),
    element("td", "", statusPill(task.status)),
    element("td", "", task.domain),
    element("td", "rounds", marks),
    element("td", "number", money(task.usd)),
  );
}

async function openNamedStory(tasks) {
  const task = tasks.find(({ id }) => `#${encodeURIComponent(id)}` === location.hash);
  const dialog = byId("story");
  if (!task) return dialog.close();
  const size = Number(byId("index").dataset.chunkSize);
  const stories = await unpack(document.querySelectorAll("script.chunk")[Math.floor(task.position / size)]);
  dialog.querySelector("article").replaceWith(element("article", "", storyView(stories[task.position % size])));
  dialog.showModal();
  dialog.scrollTop = 0;
}

async function startBrowser() {
  const tasks = (await unpack(byId("index"))).map((row, position) => {
    const [id, status, domain, tags, clue, instruction, outcomes, usd] = row;
    const text = [id, domain, ...tags, clue, instruction].join(" ").toLowerCase();
    return { id, status, domain, clue, outcomes, usd, position, text };
  });
  let shown = PAGE;
  function list(count) {
    shown = count;
    const terms = byId("search").value.toLowerCase().split(/\s+/);
    const status = byId("status").value;
    const found = tasks
      .filter((task) => (!status || task.status === status) && terms.every((term) => task.text.includes(term)))
      .sort(ORDERS[byId("order").value]);
    byId("rows").replaceChildren(...found.slice(0, shown).map(rowView));
    byId("count").textContent = `${found.length.toLocaleString("en")} of ${tasks.length.toLocaleString("en")}`;
    byId("more").hidden = found.length <= shown;
  }
  for (const id of ["search", "status", "order"]) byId(id).addEventListener("input", () => list(PAGE));
  byId("more").addEventListener("click", () => list(shown + 4 * PAGE));
  byId("story").addEventListener("close", () => history.replaceState(null, "", location.href.split("#")[0]));
  addEventListener("hashchange", () => openNamedStory(tasks));
  list(PAGE);
  await openNamedStory(tasks);
}

async function drawCharts() {
  for (const chart of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(chart.dataset.figure);
    await Plotly.newPlot(chart, data, layout, { displayModeBar: false, responsive: true });
    // One chart per task, so that the page answers input in between.
    await new Promise((resume) => setTimeout(resume));
  }
}

Promise.all([drawCharts(), startBrowser()]).then(() => document.body.classList.add("ready"));
