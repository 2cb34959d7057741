// Sign-in, navigation between assignments, saving and global keyboard shortcuts.
import { callApi } from "./api.js";
import { createCaptionsForm } from "./captions.js";
import { createButton, createElement, createTextField, isTyping } from "./dom.js";
import { DraftStore, isSameAssignment } from "./drafts.js";
import { Player } from "./player.js";
import { createJudgeForm, createVetForm, createWordForm } from "./words.js";

const FORMS = { captions: createCaptionsForm, word: createWordForm, vet: createVetForm, judge: createJudgeForm };
const POLL_INTERVAL_MS = 3000;
// A new assignment accepts no answer for this long, so that a double click cannot answer it unseen.
const DEBOUNCE_MS = 750;
const INVALID_CARD = ".card:has(select):not(.complete)";

const getElement = (id) => document.getElementById(id);
const clickButton = (className) => document.querySelector(`button.${className}`)?.click();
let state, form, player, drafts, pollTimer, debounceTimer;
let baseRevision; // of the saved answer that the form's input is based on
let isBusy = false;

function showMessage(text = "") {
  getElement("message").textContent = text;
}

function renderBusyState() {
  const isBlocked = String(isBusy || Boolean(debounceTimer));
  document.body.ariaBusy = isBlocked;
  for (const button of document.querySelectorAll(".save, .skip, .choice")) button.ariaDisabled = isBlocked;
}

function setDebounce(isActive) {
  clearTimeout(debounceTimer);
  debounceTimer = isActive ? setTimeout(() => setDebounce(false), DEBOUNCE_MS) : null;
  renderBusyState();
}

// Drops the action if another is running.
async function runExclusive(action) {
  if (isBusy) return;
  isBusy = true;
  renderBusyState();
  try {
    showMessage();
    await action();
  } catch (error) {
    showMessage(error.message);
    if (error.isInvalid) document.querySelector(INVALID_CARD)?.scrollIntoView({ block: "nearest" });
  } finally {
    isBusy = false;
    renderBusyState();
  }
}

async function signIn() {
  const { title, annotators, any_name: allowsAnyName } = await callApi("overview");
  document.title = `${title} · onocap`;
  getElement("title").textContent = title;
  const annotator = sessionStorage.getItem("annotator");
  if (annotator) return resumeSession(annotator).catch(signOut);
  const input = createTextField("Your name");
  const signInAs = (name) => runExclusive(() => resumeSession(name));
  const onsubmit = (event) => {
    event.preventDefault();
    signInAs(input.value);
  };
  renderView(
    createElement(
      "section.card.centred.narrow",
      {},
      createElement("h2", {}, "Who is listening?"),
      createElement("p.definition", {}, "Use the same name each time, and you go on where you stopped."),
      allowsAnyName && createElement("form.row", { onsubmit }, input, createElement("button.primary", {}, "Start")),
      createElement("div.choices", {}, ...annotators.map((name) => createButton(name, "", () => signInAs(name)))),
    ),
  );
  getElement("view").querySelector("input, button").focus();
}

function signOut() {
  sessionStorage.removeItem("annotator");
  clearTimeout(pollTimer);
  player?.dispose();
  state = form = player = null;
  getElement("status").hidden = true;
  return signIn();
}

// Opens the most recent draft, or else the next assignment.
async function resumeSession(name) {
  const initialState = await callApi("state", { annotator: name });
  const [draft] = new DraftStore(initialState.study_id, initialState.annotator).list();
  if (draft) await loadAssignment(initialState.annotator, draft);
  else renderState(initialState);
}

async function loadState(annotator, index) {
  renderState(await callApi("state", { annotator, index }));
}

async function loadAssignment(annotator, { item_key, question }) {
  const nextState = await callApi("state", { annotator, item_key, question });
  if (!isSameAssignment({ item_key, question }, nextState.assignment)) {
    new DraftStore(nextState.study_id, annotator).remove({ item_key, question });
    showMessage("The question of your unsaved entry no longer exists, so here is the next one.");
  }
  renderState(nextState);
}

function renderState(nextState) {
  state = nextState;
  drafts = new DraftStore(state.study_id, state.annotator);
  sessionStorage.setItem("annotator", state.annotator);
  const { done, total, label } = state.progress;
  getElement("counts").textContent =
    `You: ${state.answered} answered, ${state.remaining} to go · All: ${done} of ${total} ${label}`;
  Object.assign(getElement("progress"), { max: total, value: done });
  getElement("annotator").textContent = state.annotator;
  const draftCount = drafts.listExcept(state.assignment).length;
  Object.assign(getElement("drafts"), { hidden: !draftCount, textContent: `${draftCount} unsaved` });
  getElement("status").hidden = false;
  clearTimeout(pollTimer);
  if (player?.itemKey !== state.assignment?.item_key) {
    player?.dispose();
    player = state.assignment && new Player(state.assignment);
  }
  if (state.assignment) renderAssignment(state.assignment);
  else renderEndPage(draftCount);
}

function renderView(view, actions = [], keys = {}) {
  getElement("view").replaceChildren(view);
  getElement("view").scrollTop = 0;
  getElement("actions").replaceChildren(...actions.filter(Boolean));
  const entries = Object.entries(keys).map(([key, description]) =>
    createElement("span", {}, createElement("kbd", {}, key), description),
  );
  getElement("keys").replaceChildren(...entries);
}

function renderAssignment(assignment) {
  const isLocked = Boolean(assignment.lock_reason);
  const storedDraft = drafts.get(assignment);
  if (storedDraft) drafts.set(assignment, isLocked ? assignment.raw_input : storedDraft.value, storedDraft.revision);
  const draft = drafts.get(assignment);
  baseRevision = (draft ?? assignment).revision;
  form = FORMS[assignment.form](assignment, draft ? draft.value : assignment.raw_input, storeDraft, saveAnswer);
  const isAnswered = state.index < state.answered;
  const actions = [
    createBackButton(),
    isAnswered && createButton("Forward", "PgDn", () => navigateBy(1)),
    isAnswered && createButton("Newest", "Esc", () => navigateBy(Infinity)),
    createElement("span.spacer"),
    assignment.can_skip && !isLocked && createButton("Skip", "Alt+S", () => submitAnswer({ skip: true }), "skip"),
    !isLocked && createButton("Save", "Enter", saveAnswer, "primary.save"),
  ];
  const heading = createElement(
    "div.heading",
    {},
    createElement("h2", {}, assignment.heading),
    createElement("span.badge", { id: "badge" }),
    Object.assign(createButton("Discard", "", discardDraft, "text-button"), { id: "discard", tabIndex: -1 }),
  );
  const noteText = assignment.lock_reason ?? assignment.note;
  const note = noteText && createElement("p.note", {}, noteText);
  const fields = createElement("fieldset", { disabled: isLocked }, form.element);
  renderView(createElement("div.assignment", {}, heading, note, player.element, fields), actions, {
    "↑": "play or pause",
    "↓": assignment.clips.length > 1 ? "other clip, same position" : "play from the start",
    "Shift+↑ ↓": "one second back or on",
    ...form.keys,
  });
  renderBadge();
  setDebounce(true);
  form.focus();
  player.replay();
}

function renderBadge() {
  const { assignment, index, answered } = state;
  const hasDraft = Boolean(drafts.get(assignment));
  const status = hasDraft ? "Unsaved" : assignment.skipped ? "Skipped" : "Saved";
  const badge = getElement("badge");
  badge.textContent = index < answered ? `${status} · ${index + 1} of ${answered}` : hasDraft ? status : "";
  badge.classList.toggle("unsaved", hasDraft);
  getElement("discard").hidden = !hasDraft;
}

function renderEndPage(draftCount) {
  form = null;
  const { done, total } = state.progress;
  const [heading, text] = draftCount
    ? ["You have unsaved entries", "Save or discard them before you close this page."]
    : done === total
      ? ["All done", "Thank you. Every answer is saved, and you can close this page."]
      : ["Nothing for you right now", "Your answers are saved. If more comes your way, it shows here."];
  const content = [
    createElement("h2", {}, heading),
    createElement("p.definition", {}, text),
    draftCount > 0 && createButton("Show", "", openLatestDraft, "primary"),
  ];
  renderView(createElement("section.card.centred.narrow.end", {}, ...content), [createBackButton()]);
  pollForAssignment();
}

function pollForAssignment() {
  const renderedState = state;
  const { annotator } = state;
  pollTimer = setTimeout(async () => {
    const latestState = await callApi("state", { annotator }).catch(() => renderedState);
    if (state !== renderedState) return;
    const hasChanged = JSON.stringify(latestState) !== JSON.stringify(renderedState);
    if (hasChanged) await runExclusive(() => renderState(latestState));
    if (state === renderedState) pollForAssignment();
  }, POLL_INTERVAL_MS);
}

function createBackButton() {
  return Object.assign(createButton("Back", "PgUp", () => navigateBy(-1)), { disabled: state.index === 0 });
}

function storeDraft() {
  drafts.set(state.assignment, form.getValue(), baseRevision);
  renderBadge();
  showMessage();
  setDebounce(false); // an edit shows that the annotator has seen the assignment
}

function discardDraft() {
  runExclusive(() => {
    drafts.remove(state.assignment);
    renderState(state);
  });
}

function openLatestDraft() {
  const [draft] = drafts.listExcept(state.assignment);
  runExclusive(() => (draft ? loadAssignment(state.annotator, draft) : renderState(state)));
}

function navigateBy(offset) {
  const index = Math.max(0, Math.min(state.index + offset, state.answered));
  if (index !== state.index) runExclusive(() => loadState(state.annotator, index));
}

function submitAnswer(answer) {
  const { study_id, annotator, index, answered, assignment } = state;
  const { item_key, question } = assignment;
  runExclusive(async () => {
    try {
      await callApi("answer", { study_id, annotator, item_key, question, revision: baseRevision, ...answer });
    } catch (error) {
      if (error.isStale) await loadConflict(annotator, assignment);
      throw error;
    }
    // A skip leaves a saved answer unchanged, so its draft is still unsaved.
    if (!answer.skip || !assignment.raw_input) drafts.remove(assignment);
    await loadState(annotator, index < answered ? index + 1 : undefined);
  });
}

// Keeps the form's input as a draft of the newer answer, which the next save replaces.
async function loadConflict(annotator, assignment) {
  const value = form.getValue();
  await loadAssignment(annotator, assignment);
  if (!isSameAssignment(assignment, state.assignment)) return;
  drafts.set(state.assignment, value, state.assignment.revision);
  renderState(state);
}

function saveAnswer() {
  submitAnswer({ raw_input: form.getValue() ?? {} });
}

function getKeyAction(event) {
  const { key, shiftKey, target } = event;
  if (key === "PageUp") return () => navigateBy(-1);
  if (key === "PageDown") return () => navigateBy(1);
  if (key === "Escape" && !isTyping(event)) return () => navigateBy(Infinity);
  if (!form) return null;
  if (key === "ArrowUp") return () => (shiftKey ? player.seekBy(-1) : player.toggle());
  if (key === "ArrowDown" && shiftKey) return () => player.seekBy(1);
  if (key === "ArrowDown") return () => (player.tracks.length > 1 ? player.switchTrack() : player.replay());
  if (key === " " && !target.matches("input, select, button")) return () => player.toggle();
  if (key === "Enter" && event.repeat) return () => {};
  if (key === "Enter" && !target.matches("button")) return () => clickButton("save");
  return null;
}

document.addEventListener("keydown", (event) => {
  // Ignore IME composition, which uses Enter and the arrows. Safari's final Enter has keyCode 229.
  if (!state || event.isComposing || event.keyCode === 229 || event.ctrlKey || event.metaKey) return;
  if (event.altKey) {
    if (event.code !== "KeyS" || !form) return;
    if (!event.repeat) clickButton("skip");
  } else if (isBusy) {
    if (event.key.length > 1 && !getKeyAction(event)) return; // a character would edit the old form
  } else if (!form?.onKey(event)) {
    const action = getKeyAction(event);
    if (!action) return;
    action();
  }
  event.preventDefault();
});
getElement("annotator").onclick = () => runExclusive(signOut);
getElement("drafts").onclick = openLatestDraft;
runExclusive(signIn);
