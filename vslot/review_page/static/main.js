// Connects the controls to the editor, the viewer and the sidebar.

import {Editor} from "./editor.js";
import {Prompter} from "./prompts.js";
import {getJson} from "./requests.js";
import {Sidebar} from "./sidebar.js";
import {enqueueTask, isBusy, showStatus} from "./tasks.js";
import {Viewer} from "./viewer.js";

const BUTTON_IDS_BY_KEY = {
  s: "swap", m: "merge", x: "split", d: "drop", delete: "drop", l: "label", z: "undo", a: "prompt",
  n: "next-event", p: "previous-event", c: "check", "[": "previous-clip", "]": "next-clip",
  arrowleft: "step-back", arrowright: "step-forward", " ": "play",
  o: "overlay", f: "fit", "+": "zoom-in", "=": "zoom-in", "-": "zoom-out",
};
const PROMPT_BUTTON_IDS_BY_KEY = {enter: "apply", escape: "cancel", z: "remove-prompt"};
const REPEATABLE_BUTTON_IDS = ["step-back", "step-forward", "zoom-in", "zoom-out"];
const ZOOM_STEP_FACTOR = 1.5;

const getElement = (id) => document.getElementById(id);
const clipIndex = Number(new URLSearchParams(location.search).get("clip")), clipUrl = `clips/${clipIndex}`;
const positionStorageKey = location.href;
let editor, viewer, sidebar, prompter, playback = null;

function formatTime(seconds) {
  return new Date(seconds * 1000).toISOString().slice(seconds < 3600 ? 14 : 11, 22);
}

function renderFrame() {
  viewer.setFrame(editor.frame.image, editor.frame.objects);
  viewer.prompts = prompter.getFramePrompts();
  viewer.draw();
  getElement("frame").value = editor.frameIndex;
  if (!getElement("seek").matches(":active")) getElement("seek").value = editor.position;
  getElement("time").textContent = formatTime(editor.frame.time);
  sessionStorage.setItem(positionStorageKey, editor.position);
}

function renderState() {
  const ids = editor.selectedIds;
  getElement("swap").disabled = ids.length !== 2;
  getElement("merge").disabled = ids.length < 2;
  getElement("split").disabled = ids.length !== 1;
  getElement("drop").disabled = !ids.length;
  getElement("undo").disabled = !editor.state.edits.length;
  getElement("check").disabled = !editor.event;
  getElement("label-text").placeholder = ids.length ? "Label the selected tracks" : "Label all unlabeled tracks";
  getElement("selection").textContent = ids.length
    ? `Selected: ${ids.map((id) => editor.getCaption(id)).join(", ")}. Shift-click adds a track, and Esc clears.`
    : "Click a track to select it, and Shift-click to add another. Scroll to zoom, and drag to pan.";
  prompter.render();
  sidebar.render();
  viewer.prompts = prompter.getFramePrompts();
  viewer.draw();
}

function setPlaying(isPlaying) {
  playback = isPlaying ? new AbortController() : playback?.abort();
  document.querySelector("#play span").textContent = isPlaying ? "Pause" : "Play";
}

// Every frame is shown, so playback is slower than real time if decoding is.
async function togglePlayback() {
  setPlaying(!playback);
  if (!playback) return;
  const {signal} = playback, {frameIndices, rate} = editor.metadata;
  const isAtEnd = () => editor.position === frameIndices.length - 1;
  while (!signal.aborted) {
    const {promise: frameInterval, resolve} = Promise.withResolvers();
    setTimeout(resolve, 1000 / rate / getElement("speed").value);
    const isShown = await enqueueTask(() => editor.showFrame(isAtEnd() ? 0 : editor.position + 1));
    if (!signal.aborted && (!isShown || isAtEnd())) setPlaying(false);
    await frameInterval;
  }
}

function runAction(action) {
  setPlaying(false);
  return enqueueTask(() => {
    showStatus("");
    return action();
  });
}

function selectTrack(id, event) {
  const ids = editor.selectedIds;
  if (!(event.shiftKey || event.ctrlKey || event.metaKey)) editor.selectTracks(id ? [id] : []);
  else if (id) editor.selectTracks(ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id]);
  if (id) sidebar.scrollToTrack(id);
}

async function showTrack(track, event) {
  selectTrack(track.id, event);
  if (!editor.selectedIds.includes(track.id) || editor.selectedIds.length > 1) return;
  if (!viewer.hasObject(track.id)) await editor.showFrame(editor.findPosition(track.first));
  viewer.focusObjects([track.id], false);
}

async function showEvent(event) {
  editor.eventKey = event.key;
  editor.selectTracks(event.ids);
  sidebar.scrollToEvent(event);
  await editor.showFrame(editor.findPosition(event.frame));
  viewer.focusObjects(event.ids, true);
}

// Checked events are skipped. Without a current event, the search starts at the current frame.
async function showAdjacentEvent(direction) {
  const events = direction > 0 ? editor.state.events : editor.state.events.toReversed();
  const candidates = editor.event
    ? events.slice(events.indexOf(editor.event) + 1)
    : events.filter(({frame}) => (frame - editor.frameIndex) * direction >= 0);
  const event = candidates.find(({key}) => !editor.checkedEvents.has(key));
  if (event) await showEvent(event);
  else showStatus(`There is no ${direction > 0 ? "later" : "earlier"} unchecked event.`);
}

async function saveEdit(action, fields) {
  await editor.saveChange("edit", {action, ids: editor.selectedIds, frame: editor.frameIndex, ...fields});
  if (action === "split") editor.selectTracks([editor.state.tracks.at(-1).id]);
  showStatus(`Saved: ${editor.state.edits.at(-1)}`);
}

async function undoEdit() {
  const text = editor.state.edits.at(-1);
  await editor.saveChange("undo");
  showStatus(`Undone: ${text}`);
}

function submitLabel() {
  const field = getElement("label-text"), label = field.value.trim();
  if (!label) return field.focus();
  field.value = "";
  field.blur();
  runAction(() => saveEdit("label", {label}));
}

function stepFrames(direction, event) {
  return editor.showFrame(editor.position + direction * (event.shiftKey ? Math.ceil(editor.metadata.rate) : 1));
}

function handleKey(event) {
  const key = event.key.toLowerCase(), isTyping = event.target.matches("#label-text, #frame, select");
  const id = (prompter?.isActive && PROMPT_BUTTON_IDS_BY_KEY[key]) || BUTTON_IDS_BY_KEY[key];
  if (key === "escape") {
    if (isTyping) event.target.blur();
    else if (editor && !id) runAction(() => editor.selectTracks([]));
  }
  const hasModifier = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (!id || isTyping || (hasModifier && key !== "z")) return;
  event.preventDefault();
  if (event.repeat && (isBusy() || !REPEATABLE_BUTTON_IDS.includes(id))) return;
  if (key === "z" && event.shiftKey) return;  // means redo in other programs
  if (id === "label") getElement("label-text").focus();
  else getElement(id).onclick?.(event);
}

function bindControls() {
  const actions = {
    ...Object.fromEntries(["swap", "merge", "split", "drop"].map((action) => [action, () => saveEdit(action)])),
    "undo": undoEdit,
    "prompt": () => prompter.startDraft(),
    "remove-prompt": () => prompter.removeLastPrompt(),
    "apply": () => prompter.applyDraft(),
    "cancel": () => prompter.cancel(),
    "step-back": (event) => stepFrames(-1, event),
    "step-forward": (event) => stepFrames(1, event),
    "previous-event": () => showAdjacentEvent(-1),
    "next-event": () => showAdjacentEvent(1),
    "check": () => editor.setEventChecked(editor.eventKey, true).then(() => showAdjacentEvent(1)),
  };
  for (const [id, action] of Object.entries(actions)) {
    const button = getElement(id);
    // An earlier action in the queue may still enable, disable or hide the button.
    button.onclick = (event) => runAction(() => button.disabled || button.closest("[hidden]") || action(event));
  }
  getElement("label").onclick = submitLabel;
  getElement("label-text").onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) submitLabel();
  };
  getElement("play").onclick = togglePlayback;
  getElement("speed").onchange = getElement("extent").onchange = ({target}) => target.blur();
  getElement("fit").onclick = () => viewer.fitFrame();
  getElement("zoom-in").onclick = () => viewer.zoomBy(ZOOM_STEP_FACTOR);
  getElement("zoom-out").onclick = () => viewer.zoomBy(1 / ZOOM_STEP_FACTOR);
  getElement("overlay").onclick = () => {
    getElement("overlay").ariaPressed = viewer.isOverlayVisible = !viewer.isOverlayVisible;
    viewer.draw();
  };
  getElement("frame").onchange = ({target}) => {
    const position = editor.findPosition(Number(target.value));
    runAction(() => editor.showFrame(position));
    target.blur();
  };
  let seekPosition;
  getElement("seek").max = editor.metadata.frameIndices.length - 1;
  getElement("seek").oninput = ({target}) => {
    const position = seekPosition = Number(target.value);
    runAction(() => position === seekPosition && editor.showFrame(position));  // skips superseded positions
  };
  window.onfocus = () => enqueueTask(() => editor.reloadState());
}

function bindClipControls(names) {
  const openClip = (index) => index in names && runAction(() => location.search = `?clip=${index}`);
  document.title = `${names[clipIndex]} - vslot review`;
  document.querySelector("h1").textContent = names[clipIndex];
  document.querySelector("nav").hidden = names.length < 2;
  names.forEach((name, index) => getElement("clips").add(new Option(name, index, false, index === clipIndex)));
  getElement("clips").onchange = ({target}) => openClip(target.value);
  for (const [id, index] of [["previous-clip", clipIndex - 1], ["next-clip", clipIndex + 1]]) {
    getElement(id).onclick = () => openClip(index);
    getElement(id).disabled = !(index in names);
  }
}

// Both requests hash files, which takes a while for a long clip. The masks are shown meanwhile.
async function loadSourceAndCorrections() {
  const status = getElement("source-status");
  try {
    await getJson(`${clipUrl}/source`);
    await enqueueTask(() => {
      editor.isSourceOpen = true;
      return editor.showFrame();
    });
    status.hidden = true;
  } catch (error) {
    status.textContent = `Only the masks are shown: ${error.message}`;
    status.classList.add("error");
  }
  await getJson(`${clipUrl}/corrections`);
  await enqueueTask(() => editor.reloadState());
}

async function openPage() {
  bindClipControls(await getJson("clips"));
  document.onkeydown = handleKey;
  editor = new Editor(clipUrl, ...await Promise.all([getJson(`${clipUrl}/metadata`), getJson(`${clipUrl}/state`)]));
  viewer = new Viewer(document.querySelector("canvas"), editor.metadata, {
    getStyle: (id) => (
      {color: editor.getColor(id), caption: editor.getCaption(id), isSelected: editor.selectedIds.includes(id)}
    ),
    onClick: (id, event) => runAction(() => selectTrack(id, event)),
    onPrompt: (prompt) => runAction(() => prompter.addPrompt(prompt)),
    onHover: ({x, y}) => {
      const isInside = x >= 0 && y >= 0 && x < editor.metadata.width && y < editor.metadata.height;
      getElement("pointer").textContent = isInside ? `x ${Math.floor(x)}, y ${Math.floor(y)}` : "";
    },
  });
  sidebar = new Sidebar(editor, {
    onEventClick: (event, {target}) => runAction(
      () => target.matches("input") ? editor.setEventChecked(event.key, target.checked) : showEvent(event),
    ),
    onTrackClick: (track, event) => runAction(() => showTrack(track, event)),
  });
  prompter = new Prompter(clipUrl, editor, renderState);
  editor.addEventListener("frame", renderFrame);
  editor.addEventListener("state", renderState);
  bindControls();
  renderState();
  await editor.showFrame(Number(sessionStorage.getItem(positionStorageKey)));
  await prompter.followJob();
  loadSourceAndCorrections().catch((error) => showStatus(error.message, true));
}

enqueueTask(openPage);
