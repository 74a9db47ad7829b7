// The one dialog, for whatever must not happen by a slip of the finger.

import { field, find, say } from "./dom.js";

/**
 * @typedef {"reason" | "principal" | "lasts" | "cancel"} Question
 * @typedef {{reason?: string, principal?: string, forMs?: number, cancel: boolean}} Answers
 */

const dialog = /** @type {HTMLDialogElement} */ (find("#ask"));
const form = /** @type {HTMLFormElement} */ (find("form", dialog));

/**
 * Nothing, if the operator goes back.
 * @type {(what: {title: string, text: string, verb: string, questions: Question[], reason?: string}) => Promise<Answers | undefined>}
 */
export function ask({ title, text, verb, questions, reason }) {
  form.reset();
  field("#ask-reason").value = reason ?? "";
  say(find("h2", dialog), title);
  say(find(".text", dialog), text);
  say(find(".confirm", dialog), verb);
  for (const label of form.querySelectorAll("label"))
    label.hidden = !questions.some((question) => question === label.dataset.question);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" ? answers() : undefined);
  });
}

/** @type {() => Answers} */
const answers = () => ({
  reason: field("#ask-reason").value.trim() || undefined,
  principal: field("#ask-principal").value.trim() || undefined,
  forMs: Number(field("#ask-lasts").value) || undefined,
  cancel: field("#ask-cancel").checked,
});

form.onsubmit = (event) => {
  event.preventDefault();
  dialog.close("yes");
};
find(".back", dialog).onclick = () => dialog.close();
