// Builds elements. Text always becomes a text node, so nothing that an agent wrote is parsed as markup.

/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */

/**
 * Makes an element. `props` are its properties, except that `aria-` and `data-` names are attributes.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {string | Record<string, unknown>} [props] A string is its class.
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[T]}
 */
export function h(tag, props = {}, ...children) {
  const element = document.createElement(tag);
  const all = typeof props === "string" ? { className: props } : props;
  for (const [name, value] of Object.entries(all)) {
    if (value === undefined) continue;
    if (name.includes("-")) element.setAttribute(name, String(value));
    else Object.assign(element, { [name]: value });
  }
  return fill(element, ...children);
}

/**
 * Replaces an element's children.
 * @template {Element} T
 * @param {T} element
 * @param {Child[]} children
 * @returns {T}
 */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(2)) {
    if (child || child === 0) fragment.append(child instanceof Node ? child : String(child));
  }
  element.replaceChildren(fragment);
  return element;
}

/**
 * Runs `render`, and gives the focus back to the element that then has the same `data-focus`.
 * @param {() => void} render
 */
export function keepingFocus(render) {
  const name = document.activeElement?.getAttribute("data-focus");
  render();
  if (!name || document.activeElement?.getAttribute("data-focus") === name) return;
  const twin = document.querySelector(`[data-focus="${CSS.escape(name)}"]`);
  if (twin instanceof HTMLElement) twin.focus({ preventScroll: true });
}

/** Control characters, and those that are invisible or that reorder the text around them. */
const HIDDEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ufeff]/g;

/** @param {string} character */
function codeOf(character) {
  return `‹U+${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}›`;
}

/**
 * Makes every character of a text visible.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(HIDDEN, (character) => (character === "\r" ? "␍" : codeOf(character)));
}

/**
 * Like `visible`, for a name, in which a line break is not normal either.
 * @param {string} text
 */
export function visibleName(text) {
  return visible(text).replace(/[\n\t]/g, codeOf);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {string} time In RFC 3339. */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString() : date.toLocaleString();
}

/**
 * Makes a button. While its action runs it is disabled, and a failure is shown as a toast.
 * @param {string} label
 * @param {() => unknown} action
 * @param {Record<string, unknown>} [props]
 */
export function button(label, action, props = {}) {
  const element = h("button", { type: "button", "data-focus": label, ...props }, label);
  element.onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    await showingFailure(action);
    element.ariaBusy = null;
  };
  return element;
}

/**
 * Runs an action, and shows its failure.
 * @param {() => unknown} action
 */
export async function showingFailure(action) {
  try {
    await action();
  } catch (error) {
    toast(messageOf(error), { isError: true });
  }
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Makes a row of buttons, of which one is pressed.
 * @template T
 * @param {string} label
 * @param {[string, T][]} choices
 * @param {T} chosen
 * @param {(value: T) => void} choose
 */
export function segments(label, choices, chosen, choose) {
  const buttons = choices.map(([text, value]) =>
    button(text, () => choose(value), { "aria-pressed": value === chosen }),
  );
  return h("div", { className: "segments", role: "group", "aria-label": label }, buttons);
}

/** @typedef {"all" | "some" | "none"} Ticked */

/**
 * @param {string} label
 * @param {Ticked} ticked
 * @param {(isTicked: boolean) => void} change
 */
export function checkbox(label, ticked, change) {
  const box = h("input", { type: "checkbox", "aria-label": label, "data-focus": label });
  setTicked(box, ticked);
  box.onchange = () => change(box.checked);
  return box;
}

/**
 * @param {HTMLInputElement} box
 * @param {Ticked} ticked
 */
export function setTicked(box, ticked) {
  box.checked = ticked === "all";
  box.indeterminate = ticked === "some";
}

/**
 * Makes what stands in place of content that is empty, on its way, or lost to an error.
 * @param {"empty" | "loading" | "error"} kind
 * @param {string} title
 * @param {Child[]} details
 */
export function placeholder(kind, title, ...details) {
  const role = kind === "error" ? "alert" : "status";
  return h("div", { className: `state ${kind}`, role }, h("h2", {}, title), ...details);
}

/**
 * @param {string} title
 * @param {unknown} error
 * @param {() => unknown} retry
 */
export function failure(title, error, retry) {
  return placeholder(
    "error",
    title,
    h("p", {}, visible(messageOf(error))),
    button("Try again", retry),
  );
}

/**
 * Shows a message for a while. An error stays until it is closed.
 * @param {string} text
 * @param {{isError?: boolean, action?: [string, () => unknown]}} [options]
 */
export function toast(text, { isError = false, action } = {}) {
  /** @type {() => void} */
  const close = () => element.remove();
  const run = async () => {
    await action?.[1]();
    close();
  };
  const element = h(
    "div",
    { className: isError ? "toast error" : "toast", role: isError ? "alert" : "status" },
    h("span", {}, visible(text)),
    action && button(action[0], run),
    button("×", close, { className: "quiet", "aria-label": "Close" }),
  );
  const shelf = document.getElementById("toasts");
  shelf?.append(element);
  if (shelf && shelf.childElementCount > 4) shelf.firstElementChild?.remove();
  if (!isError) setTimeout(close, action ? 15000 : 5000);
}

/**
 * Shows a modal dialog, and resolves to whether it was closed with the button `accept`.
 * @param {string} title
 * @param {Child} body
 * @param {string} [accept]
 * @returns {Promise<boolean>}
 */
export function dialog(title, body, accept) {
  const element = h("dialog", { "aria-label": title }, h("h2", {}, title), body);
  const buttons = [
    button(accept ? "Cancel" : "Close", () => element.close()),
    accept && button(accept, () => element.close("yes"), { className: "primary" }),
  ];
  element.append(h("div", "buttons", buttons));
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.onclose = () => {
      element.remove();
      resolve(element.returnValue === "yes");
    };
  });
}

/** @param {"added" | "modified" | "deleted" | "renamed"} kind */
export function kindBadge(kind) {
  return h("span", { className: `kind ${kind}`, title: kind }, kind[0].toUpperCase());
}
