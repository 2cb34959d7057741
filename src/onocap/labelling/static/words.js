// Single-word forms. Every form has an `element`, `keys` for the shortcut legend, `focus`, `getValue`,
// which returns null for an empty form, and `onKey`, which returns whether it handled the event.
import { createLiveValidator } from "./api.js";
import { createButton, createElement, createTextField, isTyping } from "./dom.js";

const ANNOTATION_RULES = [
  "Write standard syllables. Do not start with ッ or ン.",
  "End a crunching sound with ッ: バリッ.",
  "End a sustained sound with a long vowel: ピー. Never write two in a row.",
  "For a repeating sound, repeat its syllables: コンコン.",
  "Do not try to write changes in pitch.",
];

export function renderMessages({ errors, warnings }) {
  return [
    ...errors.map((text) => createElement("p.error", {}, text)),
    ...warnings.map((text) => createElement("p.warning", {}, text)),
  ];
}

function createWordInput(label, rawInput, onChange) {
  const preview = createElement("div.word-preview", { ariaLive: "polite" });
  const validate = createLiveValidator("word", (result) => {
    const kana = createElement("span.kana", { lang: "ja" }, result.text);
    const word = createElement("p", {}, kana, createElement("code", {}, result.phonemes));
    preview.replaceChildren(...(input.value ? [word, ...renderMessages(result)] : []));
  });
  const input = createTextField(label, rawInput, (event) => {
    // During IME composition, the text can end in the Latin letters of an incomplete syllable.
    validate(event.isComposing ? input.value.replace(/(?<=[ぁ-ー])[a-zａ-ｚ]+$/, "") : input.value);
    onChange();
  });
  input.addEventListener("compositionend", () => validate(input.value));
  input.lang = "ja";
  if (rawInput) validate(rawInput);
  return { input, element: createElement("div.word-input", {}, input, preview) };
}

function renderRules() {
  const items = ANNOTATION_RULES.map((rule) => createElement("li", {}, rule));
  const heading = createElement("h3", {}, "Annotation rules");
  return createElement("section.card.rules", {}, heading, createElement("ul", {}, ...items));
}

function renderCandidate(question, word) {
  return [createElement("h3", {}, question), createElement("p.candidate", { lang: "ja" }, word)];
}

export function createWordForm(assignment, rawInput, onChange) {
  const { input, element } = createWordInput("Kana or romaji", rawInput?.word, onChange);
  const card = createElement("section.card", {}, createElement("h3", {}, "Write the sound as an onomatopoeia"), element);
  return {
    element: createElement("div.cards", {}, card, assignment.rules && renderRules()),
    keys: {},
    getValue: () => (input.value ? { word: input.value } : null),
    focus: () => input.focus({ preventScroll: true }),
    onKey: () => false,
  };
}

// Accepts or rejects a candidate word. With `replacement`, a rejection requires that input.
function createJudgementForm(assignment, rawInput, onChange, onSave, labels, replacement) {
  let acceptable = rawInput?.acceptable;
  const setJudgement = (judgement) => {
    acceptable = judgement;
    render();
    onChange();
    if (judgement || !replacement) onSave();
    else replacement.input.focus();
  };
  const buttons = {
    y: createButton(labels[0], "Y", () => setJudgement(true), "choice"),
    n: createButton(labels[1], "N", () => setJudgement(false), "choice"),
  };
  const choices = createElement("div.choices", {}, buttons.y, buttons.n);
  const render = () => {
    buttons.y.ariaPressed = String(acceptable === true);
    buttons.n.ariaPressed = String(acceptable === false);
    if (replacement) replacement.element.hidden = acceptable !== false;
  };
  render();
  const question = renderCandidate("Is this an acceptable word for the sound?", assignment.word);
  const card = createElement("section.card.centred", { tabIndex: -1 }, ...question, choices, replacement?.element);
  return {
    element: createElement("div.cards", {}, card, replacement && renderRules()),
    keys: { Y: labels[0].toLowerCase(), N: labels[1].toLowerCase() },
    getValue() {
      if (acceptable === undefined) return null;
      return { acceptable, word: acceptable ? undefined : replacement?.input.value };
    },
    focus: () => card.focus({ preventScroll: true }),
    onKey(event) {
      if (event.key === "Escape" && isTyping(event)) card.focus();
      const button = buttons[event.key.toLowerCase()];
      if (isTyping(event) || !button) return false;
      if (!event.repeat) button.click();
      return true;
    },
  };
}

export function createVetForm(assignment, rawInput, onChange, onSave) {
  const replacement = createWordInput("A better word", rawInput?.word, onChange);
  return createJudgementForm(assignment, rawInput, onChange, onSave, ["Accept", "Replace"], replacement);
}

export function createJudgeForm(assignment, rawInput, onChange, onSave) {
  return createJudgementForm(assignment, rawInput, onChange, onSave, ["Acceptable", "Not acceptable"]);
}
