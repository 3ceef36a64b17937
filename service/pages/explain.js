// The form that explains a raw value. Names and values are users' text, so they reach the page only as text nodes.
const STATES = {
  trained: "It has its own embedding row.",
  narrow: "It has a short row, until it is seen often enough for a full one.",
  shared: "It reads rows that other IDs read too.",
  unseen: "It has no row, so it reads its initial vector.",
  "not admitted": "It has not reached min_count, so it reads its initial vector.",
  expired: "Its row is past its ttl, so it reads its initial vector.",
};

const byId = (id) => document.getElementById(id);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
  byId(id).hidden = !text;
}

let offeredSlots = [];
const chosenSlot = () => offeredSlots[byId("slot").selectedIndex];

// Follows the spec. While the chosen slot stays, so do the values typed for it.
function offerSlots(slots) {
  byId("explain").hidden = !slots.length;
  if (JSON.stringify(slots) === JSON.stringify(offeredSlots)) return;
  const chosen = JSON.stringify(chosenSlot());
  const kept = slots.findIndex((slot) => JSON.stringify(slot) === chosen);
  offeredSlots = slots;
  byId("slot").replaceChildren(...slots.map(({ name, label }) => new Option(label, name)));
  byId("slot").selectedIndex = Math.max(kept, 0);
  if (kept < 0) askForValues();
}

function askForValues() {
  const inputs = chosenSlot()?.inputs ?? [];
  const fields = inputs.map(({ label }) => make("label", "", `Value of ${label}`, make("input", "")));
  byId("values").replaceChildren(...fields);
  showExplanations([]);
}

function showExplanations(cards, refusal = "") {
  byId("explained").replaceChildren(...cards);
  say("refusal", refusal);
}

function duration(seconds) {
  return seconds ? inUnits(seconds, "seconds") : "0 s";
}

function explanationCard(found, slot, values) {
  const hasRow = found.age_seconds !== null;
  const life = found.remaining_seconds === null ? "no limit" : duration(found.remaining_seconds);
  const hashed = found.text === "" ? "a missing value" : found.text;
  const facts = [
    ["State", found.state, STATES[found.state]],
    ["Hashed as", hashed ?? values.join(" × "), found.text === null ? "A cross of its parts' hashes." : ""],
    found.range && ["Bucket", found.range, "These numbers share its FID."],
    ["FID", found.fid, `In mode ${found.mode}.`],
    found.occurrences !== null && ["Seen", found.occurrences.toLocaleString("en"), "Times, towards min_count."],
    ["Age", hasRow ? duration(found.age_seconds) : "-", `Since it was last updated or renewed, by ${slot.clock}.`],
    ["Remaining life", hasRow ? life : "-", "Unless it is seen again."],
  ];
  const items = facts
    .filter(Boolean)
    .map(([label, value, note]) => make("div", "", make("dt", "", label), make("dd", "", value), make("dd", "note", note)));
  const vector = found.vector.map((weight) => weight.toFixed(3)).join(" ");
  const note = make("p", "note", `Its vector, and all of the above, as of ${new Date().toLocaleTimeString()}.`);
  return make("div", "card", make("h3", "", slot.label), make("dl", "facts", ...items), make("pre", "", vector), note);
}

async function explain(call) {
  const slot = chosenSlot();
  const values = [...byId("values").querySelectorAll("input")].map((input) => input.value);
  const row = Object.fromEntries(slot.inputs.map(({ column }, index) => [column, values[index]]));
  const own = (await call("v1/explain", { row })).filter((found) => found.slot === slot.name);
  if (slot.name !== chosenSlot()?.name) return;
  const cards = own.map((found) => explanationCard(found, slot, values));
  if (!own.length) cards.push(make("p", "note", "An empty sequence has no FID."));
  if (own.length >= byId("explain").dataset.most) cards.push(make("p", "note", `Only the first ${own.length} are shown.`));
  showExplanations(cards);
}

byId("slot").onchange = askForValues;
byId("values").oninput = () => say("refusal", "");
