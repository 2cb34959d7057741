// The pair captioning form: per category, rows of a change and its template's slot values.
import { createLiveValidator } from "./api.js";
import { createButton, createElement, createTextField, isTouchScreen } from "./dom.js";
import { renderMessages } from "./words.js";

const CHANGE_NAMES = { none: "no change", changed: "changed to", own: "my own sentence" };
const SLOT_NAMES = { word: "Onomatopoeia", new_word: "What it became", sentence: "Sentence" };

export function createCaptionsForm(assignment, rawInput, onChange) {
  const keys = Object.keys(assignment.changes).map((change, index) => [index < 10 ? String(index) : "S", change]);
  const changesByKey = Object.fromEntries(keys);
  const cards = Object.keys(assignment.categories).map((name) => createCard(name, rawInput?.[name] ?? []));

  function createCard(category, savedRows) {
    const rows = [];
    const list = createElement("div.rows");
    const preview = createElement("div.preview", { ariaLive: "polite" });
    const getValue = () => rows.map((row) => row.getValue()).filter((row) => row.change);
    const validate = createLiveValidator("caption", (result) => {
      const caption = createElement("p.caption", {}, result.text);
      preview.replaceChildren(...(getValue().length ? [caption, ...renderMessages(result)] : []));
      element.classList.toggle("complete", !result.errors.length);
    });
    const render = () => {
      addButton.hidden = rows.length >= assignment.max_changes;
      for (const row of rows) row.removeButton.hidden = rows.length === 1;
    };
    const onRowChange = () => {
      validate(getValue());
      onChange();
    };
    const addRow = (values = {}) => {
      const row = createRow(category, values, onRowChange, () => removeRow(row));
      rows.push(row);
      list.append(row.element);
      render();
      return row;
    };
    const removeRow = (row) => {
      rows.splice(rows.indexOf(row), 1);
      row.element.remove();
      render();
      onRowChange();
      if (!isTouchScreen) rows.at(-1).select.focus();
    };
    // Reuses an empty row, so that a card has at most one.
    const addEmptyRow = () => {
      const emptyRow = rows.find((row) => !row.select.value);
      if (emptyRow || !addButton.hidden) (emptyRow ?? addRow()).select.focus();
    };
    const addButton = Object.assign(createButton("Another change", "+", addEmptyRow, "text-button"), { tabIndex: -1 });
    const element = createElement(
      "section.card",
      { id: category },
      createElement("h3", {}, `${category.replace("_", "-")} sounds`),
      createElement("p.definition", {}, assignment.categories[category]),
      list,
      addButton,
      preview,
    );
    for (const values of savedRows) if (values.change) addRow(values);
    if (!rows.length) addRow();
    validate(getValue());
    return { category, element, rows, getValue, addEmptyRow };
  }

  function createRow(category, values, onChange, onRemove) {
    const options = keys.map(([key, value]) =>
      createElement("option", { value }, !isTouchScreen && `${key} · `, CHANGE_NAMES[value] ?? value),
    );
    const select = createElement("select", { ariaLabel: `Change in ${category} sounds` });
    select.append(createElement("option", { value: "" }, "Choose…"), ...options);
    const fields = Object.entries(SLOT_NAMES).map(([slot, label]) => [slot, createTextField(label, values[slot], onChange)]);
    const getVisibleFields = () => fields.filter(([slot]) => assignment.changes[select.value]?.includes(slot));
    const removeButton = createButton("×", "", onRemove, "remove");
    Object.assign(removeButton, { tabIndex: -1, ariaLabel: "Remove this change" });
    const controls = createElement("div.row", {}, select);
    const element = createElement("div.change", {}, controls, removeButton);
    const render = () => {
      for (const [, input] of fields) input.remove();
      controls.append(...getVisibleFields().map(([, input]) => input));
    };
    select.value = values.change ?? "";
    select.onchange = () => {
      render();
      onChange();
    };
    render();
    return {
      element,
      select,
      removeButton,
      getValue: () => ({
        change: select.value,
        ...Object.fromEntries(getVisibleFields().map(([slot, input]) => [slot, input.value])),
      }),
      getFirstInput: () => getVisibleFields()[0]?.[1],
      findEmptyInput: () => getVisibleFields().find(([, input]) => !input.value.trim())?.[1],
    };
  }

  // Returns the first required control that has no value.
  function findIncompleteField() {
    const fields = cards.flatMap(({ rows }) =>
      rows.some((row) => row.select.value) ? rows.map((row) => row.findEmptyInput()) : rows[0].select,
    );
    return fields.find(Boolean);
  }

  function onKey(event) {
    if (event.repeat && event.target.matches("select") && event.key.length === 1) return true;
    const activeCard = cards.find((card) => card.element.contains(event.target));
    const activeRow = activeCard?.rows.find((row) => row.select === event.target);
    const change = changesByKey[event.key.toUpperCase()];
    if (event.key === "Enter" && !event.target.matches("button") && findIncompleteField()) {
      findIncompleteField().focus();
    } else if (event.key === "+" && activeCard && event.target.ariaLabel !== SLOT_NAMES.sentence) {
      activeCard.addEmptyRow();
    } else if (activeRow && change) {
      activeRow.select.value = change;
      activeRow.select.onchange();
      // Existing text is selected, so that the next keys replace it and do not change a select.
      const input = activeRow.getFirstInput();
      (input ?? findIncompleteField() ?? cards[cards.indexOf(activeCard) + 1]?.rows[0].select)?.focus();
      input?.select();
    } else if (activeRow && ["Delete", "Backspace"].includes(event.key)) {
      activeRow.select.value = "";
      activeRow.select.onchange();
      if (activeCard.rows.length > 1) activeRow.removeButton.click();
    } else {
      return Boolean(activeRow) && /^\S$/.test(event.key); // disables the select's type-ahead
    }
    return true;
  }

  function getValue() {
    const entries = cards.map((card) => [card.category, card.getValue()]);
    return entries.some(([, rows]) => rows.length) ? Object.fromEntries(entries) : null;
  }

  function focus() {
    // A phone would open the select's picker over the players.
    if (!isTouchScreen) (findIncompleteField() ?? cards[0].rows[0].select).focus({ preventScroll: true });
  }

  return {
    element: createElement("div.cards", {}, ...cards.map((card) => card.element)),
    keys: { "0–9": "choose a change", S: "own sentence" },
    getValue,
    focus,
    onKey,
  };
}
