"use strict";
// Stored text reaches the page only through textContent, so markup in it stays text.
const byId = (id) => document.getElementById(id);
const entries = JSON.parse(byId("data").textContent);
const ORDERS = {
  disagreement: (a, b) => (b.disagreement ?? -1) - (a.disagreement ?? -1),
  probability: (a, b) => b.probability - a.probability,
  id: (a, b) => a.id.localeCompare(b.id, undefined, { numeric: true }),
};
let listed = [];
let chosen = null;
let columns = [];
let current = -1;

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function refreshList() {
  const wanted = byId("search").value.toLowerCase();
  listed = entries.filter((entry) => `${entry.id} ${entry.text}`.toLowerCase().includes(wanted));
  listed.sort(ORDERS[byId("sort").value]);
  const line = (entry) =>
    `${entry.id} · disagreement ${entry.disagreement?.toFixed(2) ?? "-"} · ${entry.quantity === "probability" ? "p" : entry.quantity} ${entry.probability.toFixed(3)} · ${entry.text.slice(0, 90)}`;
  byId("list").replaceChildren(...listed.map((entry) => element("option", line(entry))));
  byId("list").selectedIndex = 0;
  byId("found").textContent = `${listed.length} of ${entries.length}`;
  showDocument();
}

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function showDocument() {
  const entry = listed[byId("list").selectedIndex];
  if (entry === chosen) return; // drawing it again would take the keyboard's focus away
  chosen = entry;
  const detail = entry ? await unpack(entry.packed) : { methods: [] };
  if (entry !== chosen) return; // another was chosen meanwhile
  byId("heading").textContent = entry
    ? `${entry.id}: “${entry.target}” has ${entry.quantity} ${entry.probability.toFixed(3)}; predicted “${entry.predicted}”` +
      (entry.label === null ? "" : `, labelled “${entry.label}”`)
    : "No document matches.";
  columns = [];
  current = -1;
  byId("values").textContent = "A unit's values appear here.";
  byId("methods").replaceChildren(...detail.methods.map((method) => column(method, detail.stretches)));
  byId("transcripts").replaceChildren(...detail.methods.filter((method) => method.transcript.length).map(transcript));
}

function column(method, stretches) {
  const box = element("div");
  box.append(element("h4", method.name + (method.signed === false ? " (no sign)" : "")));
  box.append(element("p", method.error ? `Failed: ${method.error}` : method.summary, "note"));
  if (method.error) return box;
  const text = Object.assign(element("div", "", "text"), { tabIndex: 0, dir: "auto" });
  const strongest = method.scores.reduce((most, score) => Math.max(most, Math.abs(score)), 0);
  const side = (score) => (!method.signed ? "unsigned" : score > 0 ? "positive" : "negative");
  const faint = new Set(method.faint);
  const spans = [];
  for (const [content, kind] of stretches) {
    const span = element("span", kind === "unread" ? `[unread: ${content}]` : content, kind);
    if (kind === "unit") {
      const place = spans.push(span) - 1;
      const score = method.scores[place];
      if (score !== 0 && !faint.has(place)) span.classList.add(score === null ? "missing" : side(score));
      if (score) span.style.setProperty("--strength", Math.abs(score) / strongest);
      span.addEventListener("pointerenter", () => point(place));
    }
    text.append(span);
  }
  text.addEventListener("keydown", (event) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    point(Math.min(Math.max(current + step, 0), spans.length - 1));
    spans[current].scrollIntoView({ block: "nearest" });
  });
  columns.push({ method, spans });
  box.append(text, ...method.findings.map((sentence) => element("p", sentence, "note")));
  return box;
}

function point(place) {
  for (const { spans } of columns) {
    spans[current]?.classList.remove("current");
    spans[place].classList.add("current");
  }
  current = place;
  const values = columns.map(({ method }) => `${method.name} ${method.scores[place] ?? "missing"}`);
  byId("values").textContent = `“${columns[0].spans[place].textContent}” (unit ${place}): ${values.join(" · ")}`;
}

function transcript(method) {
  const box = element("details");
  box.append(element("summary", `Transcript of ${method.name}: each probe and its answer`));
  for (const [role, content] of method.transcript) box.append(element("b", role), element("pre", content));
  return box;
}

byId("search").addEventListener("input", refreshList);
byId("sort").addEventListener("change", refreshList);
byId("list").addEventListener("change", showDocument);
refreshList();
