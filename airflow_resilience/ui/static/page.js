// Whatever the server sends is set as text, never as markup: an error may quote any upstream's answer.
"use strict";

const REFRESH_MS = 3000;
const GIVE_UP_MS = 20000;
const STATES = { closed: "Closed", open: "Open", half_open: "Half-open", held: "Held open", paused: "Paused" };

const byId = (id) => document.getElementById(id);
const form = byId("hold").querySelector("form");
const rows = new Map();
let latestRequest = 0;
let failedChange = "";

async function call(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/circuits${path}`, { ...options, signal: AbortSignal.timeout(GIVE_UP_MS) });
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new Error(answer?.error?.message ?? `Airflow answered ${response.status}.`);
  return answer;
}

// Writing only what changed keeps a selection, and the focus, through a refresh.
function setText(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

function setBanner(id, text) {
  setText(byId(id), text ?? "");
  byId(id).hidden = !text;
}

function duration(seconds) {
  const whole = Math.ceil(seconds);
  const [d, h, m, s] = [whole / 86400, (whole % 86400) / 3600, (whole % 3600) / 60, whole % 60].map(Math.floor);
  return d ? `${d}d ${h}h` : h ? `${h}h ${m}m` : m ? `${m}m ${s}s` : `${s}s`;
}

const moment = (iso) => new Date(iso).toLocaleString([], { dateStyle: "medium", timeStyle: "long" });

function stateOf(circuit) {
  if (circuit.held_for) return "held";
  return circuit.state === "closed" && circuit.paused_seconds ? "paused" : circuit.state;
}

function timeLeft(circuit) {
  const seconds = Math.max(circuit.seconds_left, circuit.paused_seconds);
  return seconds ? duration(seconds) : circuit.state === "closed" ? "" : "next call probes";
}

function drawTimeline(timeline, outages, now) {
  const span = byId("span").value * 1000;
  const shown = outages.filter((outage) => !outage.end || now - Date.parse(outage.end) < span);
  while (timeline.children.length > shown.length) timeline.lastChild.remove();
  shown.forEach((outage, index) => {
    const bar = timeline.children[index] ?? timeline.appendChild(document.createElement("span"));
    const [start, end] = [Date.parse(outage.start), outage.end ? Date.parse(outage.end) : now];
    bar.style.right = `${(100 * (now - end)) / span}%`;
    bar.style.width = `${(100 * Math.min(end - start, span)) / span}%`;
    bar.classList.toggle("planned", outage.reason.startsWith("held open"));
    bar.title = `${moment(outage.start)}, ${outage.end ? duration((end - start) / 1000) : "ongoing"}: ${outage.reason}`;
  });
  timeline.setAttribute("aria-label", `Outages: ${shown.length}`);
}

function drawHistory(list, transitions) {
  const lines = transitions.map((each) => `${moment(each.at)} · ${STATES[each.to]} · ${each.reason}`).reverse();
  if (!lines.length) lines.push("It has never opened.");
  while (list.children.length > lines.length) list.lastChild.remove();
  lines.forEach((line, index) => setText(list.children[index] ?? list.appendChild(document.createElement("li")), line));
}

function createRow(name) {
  const row = byId("circuit").content.firstElementChild.cloneNode(true);
  const [toggle, history] = [row.querySelector(".name"), row.querySelector(".history")];
  toggle.textContent = name;
  toggle.onclick = () => toggle.setAttribute("aria-expanded", !history.toggleAttribute("hidden"));
  row.querySelector(".open").onclick = () => askToHold(name);
  row.querySelector(".close").onclick = () => closeCircuit(name);
  rows.set(name, row);
  // A row keeps its place: one that moved could put another circuit's button under the pointer.
  return byId("circuits").appendChild(row);
}

function drawRow(circuit, overview) {
  const row = rows.get(circuit.name) ?? createRow(circuit.name);
  const part = (name) => row.querySelector(`.${name}`);
  const state = stateOf(circuit);
  row.dataset.state = state;
  setText(part("state"), STATES[state]);
  setText(part("left"), timeLeft(circuit));
  setText(part("failures"), circuit.failures);
  setText(part("held"), circuit.held_for ?? "");
  setText(part("error"), circuit.last_error ?? "");
  part("actions").hidden = !overview.can_edit;
  part("close").disabled = state === "closed";
  drawTimeline(part("timeline"), circuit.outages, Date.parse(overview.now));
  drawHistory(row.querySelector("ol"), circuit.transitions);
}

function draw(overview) {
  const { circuits } = overview;
  for (const [name, row] of rows) {
    if (!circuits.some((circuit) => circuit.name === name)) rows.delete(name), row.remove();
  }
  circuits.forEach((circuit) => drawRow(circuit, overview));
  const troubled = circuits.filter((circuit) => circuit.seconds_left || circuit.paused_seconds).length;
  setText(byId("summary"), troubled ? `${troubled} of ${circuits.length} holding calls back` : "No call is held back");
  setText(byId("span-label"), `Outages, last ${byId("span").selectedOptions[0].text}`);
  setText(byId("store"), `State store: ${overview.store}`);
  setBanner("warning", overview.warning);
  byId("circuits").hidden = !circuits.length;
  byId("empty").hidden = circuits.length > 0;
  byId("hold-any").hidden = !overview.can_edit;
}

async function refresh() {
  const request = ++latestRequest;
  const overview = await call("").catch((error) => error);
  if (request !== latestRequest) return;
  const stale = overview instanceof Error;
  document.querySelector("main").classList.toggle("stale", stale);
  setBanner("problem", stale ? `This page is out of date. ${overview.message}` : failedChange);
  if (stale) setText(byId("summary"), "State unknown");
  else draw(overview);
}

async function keepRefreshing() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepRefreshing, REFRESH_MS);
  }
}

async function closeCircuit(name) {
  failedChange = await call(`/${encodeURIComponent(name)}/close`, { exact: true }).then(
    () => "",
    (error) => `${name} was not closed. ${error.message}`,
  );
  await refresh();
}

function askToHold(name) {
  form.reset();
  form.elements.circuit.value = name;
  form.elements.circuit.readOnly = name !== "";
  setBanner("hold-problem", "");
  byId("hold").showModal();
  form.elements[name ? "duration" : "circuit"].select();
}

async function holdCircuit(event) {
  event.preventDefault();
  const { circuit, duration, reason } = form.elements;
  try {
    const fields = { for: duration.value.trim(), reason: reason.value.trim(), exact: circuit.readOnly };
    await call(`/${encodeURIComponent(circuit.value)}/open`, fields);
    failedChange = "";
    byId("hold").close();
  } catch (error) {
    setBanner("hold-problem", error.message);
  }
  await refresh();
}

// Inside Airflow's UI the page takes that theme, and on its own the system's.
function followTheme() {
  const host = window.frameElement?.ownerDocument.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => document.documentElement.classList.toggle("dark", host ? host.classList.contains("dark") : system.matches);
  if (host) new MutationObserver(apply).observe(host, { attributeFilter: ["class"] });
  system.onchange = apply;
  apply();
}

form.onsubmit = holdCircuit;
byId("hold-cancel").onclick = () => byId("hold").close();
byId("hold-any").onclick = () => askToHold("");
byId("span").onchange = refresh;
document.onvisibilitychange = () => document.hidden || refresh();
followTheme();
keepRefreshing();
