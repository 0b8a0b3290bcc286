"use strict";
const $ = (id) => document.getElementById(id);
const fresh = () => ({ file: null, plain: "", heatmap: "", drawn: null, drawing: false });
let state = fresh();
let about = {};
let latest = 0; // Answers can overtake each other, and only the last one asked for may be shown.

async function call(path, fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  const headers = $("token").value ? { Authorization: `Bearer ${$("token").value}` } : {};
  const response = await fetch(path, { method: "POST", body, headers });
  if (response.ok) return response.json();
  if (response.status === 413) throw new Error("The file is too large.");
  if (response.status === 401) {
    $("secret").hidden = false;
    throw new Error("Enter the server's token.");
  }
  throw new Error((await response.json()).detail);
}

async function describeModel() {
  about = await (await fetch("health")).json();
  $("model").textContent = `${about.model}, ${about.version}`;
  $("scan").classList.toggle("drawable", about.takes_outline);
  $("hint").hidden = !about.takes_outline;
}

function fill(table, rows) {
  $(table).replaceChildren();
  for (const cells of rows) {
    const row = $(table).insertRow();
    for (const text of cells) row.insertCell().textContent = text;
  }
}

function showOutlines(polygons) {
  $("outlines").replaceChildren(...polygons.map((points) => {
    const shape = document.createElementNS($("scan").namespaceURI, "polygon");
    shape.setAttribute("points", points.join(" "));
    return shape;
  }));
}

function showPicture() {
  $("picture").setAttribute("href", ($("heat").checked && state.heatmap) || state.plain);
  $("heat-choice").hidden = !state.heatmap;
  $("again").hidden = $("reset").hidden = !state.drawn;
}

function remarkOn(answer) {
  if (!about.classes.includes(answer.predicted) && answer.lesion_found === undefined) {
    return "It was not scored. It may be of another modality, blank, or no scan at all.";
  }
  const found = answer.lesion_found === false
    ? "No lesion was found, which does not rule one out. The whole image was scored. " : "";
  const mine = state.drawn ? "This is for your outline. " : "";
  const rule = about.threshold === null ? ""
    : `It says ${about.classes.at(-1)} from ${(100 * about.threshold).toFixed(1)}%.`;
  return found + mine + rule;
}

function showAnswer(answer, waiting = "") {
  const scored = answer && (about.classes.includes(answer.predicted) || answer.lesion_found === false);
  const shares = scored ? Object.entries(answer.probabilities) : [];
  $("predicted").textContent = answer ? answer.predicted : "";
  $("remark").textContent = answer ? remarkOn(answer) : waiting;
  fill("probabilities", shares.map(([name, p]) => [name, `${(100 * p).toFixed(1)}%`]));
  fill("descriptors", Object.entries(answer?.descriptors ?? {}).map(([k, v]) => [k.replace("_", " "), v]));
  state.heatmap = answer?.heatmap ?? "";
  showOutlines(state.drawn ? [state.drawn] : answer?.outline ?? []);
  showPicture();
}

async function attempt(work) {
  const mine = ++latest;
  $("error").textContent = "";
  try {
    await work(() => mine === latest);
  } catch (error) {
    if (mine !== latest) return;
    showAnswer(null);
    $("error").textContent = error.message;
  }
}

const predict = () => attempt(async (current) => {
  if (about.needs_outline && !state.drawn) return showAnswer(null, "This model needs the lesion's outline.");
  showAnswer(null, "Working…");
  const outline = state.drawn ? { outline: JSON.stringify([state.drawn]) } : {};
  const [answer] = await call("predict", { images: state.file, pictures: true, ...outline });
  await describeModel();
  if (current()) showAnswer(answer);
});

const load = (file) => file && attempt(async (current) => {
  state = { ...fresh(), file };
  document.querySelector("main").hidden = true;
  const [preview] = await Promise.all([call("preview", { image: file }), describeModel()]);
  if (!current()) return;
  state.plain = preview.picture;
  $("scan").setAttribute("viewBox", `0 0 ${preview.width} ${preview.height}`);
  document.querySelector("main").hidden = false;
  predict();
});

function pixelAt(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform($("scan").getScreenCTM().inverse());
  return [Math.floor(x), Math.floor(y)];
}

$("scan").onpointerdown = (event) => {
  if (!about.takes_outline) return;
  $("scan").setPointerCapture(event.pointerId);
  state.drawing = [pixelAt(event)];
};
$("scan").onpointermove = (event) => {
  if (!state.drawing) return;
  state.drawing.push(pixelAt(event));
  if (state.drawing.length > 3) {
    latest++;
    state.drawn = state.drawing;
    showAnswer(null, "Press the button when the outline is right.");
  }
};
$("scan").onpointerup = $("scan").onpointercancel = () => { state.drawing = false; };
$("again").onclick = predict;
$("reset").onclick = () => { state.drawn = null; predict(); };
$("heat").onchange = showPicture;
$("token").onchange = () => load(state.file);
$("file").onchange = () => load($("file").files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  $("file").files = event.dataTransfer.files;
  load(event.dataTransfer.files[0]);
};
describeModel();
