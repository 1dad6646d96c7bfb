// What the window's parts share.

export const user = new URLSearchParams(location.search).get("user") ?? "owner";

/**
 * @param {string} selector
 * @returns {any}
 */
export const $ = (selector) => document.querySelector(selector);

/**
 * @param {string} tag
 * @param {object} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {Error} error */
export function showProblem(error) {
  $("#problem").textContent = error.message;
  setTimeout(() => $("#problem").replaceChildren(), 5000);
}

/**
 * Calls the demo's own backend.
 * @param {string} action
 * @param {object} [input]
 */
export async function backend(action, input = {}) {
  const response = await fetch(`/${action}?${new URLSearchParams({ user })}`, {
    method: "POST",
    body: JSON.stringify(input),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * @param {HTMLFormElement & {0: HTMLInputElement}} form
 * @param {(text: string) => Promise<unknown>} send
 */
export function onSubmit(form, send) {
  form.onsubmit = (event) => {
    event.preventDefault();
    send(form[0].value).catch(showProblem);
    form.reset();
  };
}
