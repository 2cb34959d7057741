export const isTouchScreen = matchMedia("(hover: none)").matches;

// Elements are built from nodes, never from HTML strings, so user input cannot inject markup.
export function createElement(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

// A button ignores clicks while `ariaDisabled`, which, unlike `disabled`, preserves the focus.
export function createButton(label, key, onClick, className = "plain") {
  const shortcut = key && createElement("kbd", {}, key);
  const onclick = () => button.ariaDisabled !== "true" && onClick();
  const button = createElement(`button.${className}`, { type: "button" }, label, shortcut);
  button.addEventListener("click", onclick);
  return button;
}

export function createTextField(label, value, oninput) {
  const properties = { value: value ?? "", placeholder: label, ariaLabel: label, oninput };
  const input = createElement("input", { ...properties, type: "text", autocomplete: "off", spellcheck: false });
  // A phone's keyboard would replace an onomatopoeia with a dictionary word.
  for (const attribute of ["autocapitalize", "autocorrect"]) input.setAttribute(attribute, "off");
  return input;
}

export function isTyping(event) {
  return event.target.matches("input");
}
