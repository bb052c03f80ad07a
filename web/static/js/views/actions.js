// What can be done to a session, a trigger or a capture. Each action stands beside its curl command.

import { noRecordingParams } from "../app.js";
import { h, icon, setText } from "../ui/dom.js";
import { attempts, button, commandLine, dropdown, isRepeat } from "../ui/widgets.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../api/client.js").Call} Call */

/** @type {Record<string, string>} Where it is not the format's own name. */
const extensions = {
  pprof: "pb.gz",
  speedscope: "speedscope.json",
  chrome: "chrome.json",
  top: "txt",
  flame: "flame.json",
  gotrace: "trace",
};

/**
 * @param {App} app
 * @param {string} path Of the thing, in the API.
 * @param {() => void} onDone Called when it has been changed.
 */
export function actionsOn(app, path, onDone) {
  const { client } = app;
  const tries = attempts();
  /** @type {(control: import("../ui/dom.js").Child, command: HTMLElement) => HTMLElement} */
  const row = (control, command) => h("div", "action", h("div", "controls", control), command);

  /**
   * @param {string} label
   * @param {Call} call
   * @param {string} [question] With one, it takes a second click, and asks this in between.
   */
  const sending = (label, call, question) => {
    /** @param {MouseEvent} e */
    const onclick = (e) => {
      if (isRepeat(e)) return;
      if (question && el.textContent !== question) setText(el, question);
      else tries.run(el, () => client.send(call).then(onDone));
    };
    // A key that is held down must not answer the question that it raised.
    const onkeydown = (/** @type {KeyboardEvent} */ e) => e.repeat && e.key === "Enter" && e.preventDefault();
    /** @type {HTMLElement} */
    const el = button(label, onclick, { class: question && "danger", onkeydown, onblur: () => setText(el, label) });
    return row(el, commandLine(client.curl(call)).el);
  };

  return {
    problem: tries.el,

    open() {
      const href = app.href({ src: path, last: "", mode: "", ...noRecordingParams }, "");
      const link = h("a", { class: "button primary", href }, "Open");
      return row(link, commandLine(client.curl({ path: `${path}/events`, streams: true })).el);
    },

    download() {
      const command = commandLine();
      const format = dropdown("Format", (name) => show(name));
      const call = () => {
        const name = format.el.value;
        return {
          path: `${path}/trace`,
          params: { format: name },
          saveAs: `${path.replace("s/", "-")}.${extensions[name] ?? name}`,
        };
      };
      /** @param {string} name */
      const show = (name) => {
        format.show(
          app.info.formats.map((f) => [f, f]),
          name,
        );
        command.show(client.curl(call()));
      };
      show("nettrace");
      /** @type {HTMLElement} */
      const el = button(
        [icon("download"), "Download"],
        (e) => isRepeat(e) || tries.run(el, () => save(client, call())),
      );
      return row([el, format.el], command.el);
    },

    /** @param {string} [question] */
    stop: (question) => sending("Stop", { method: "POST", path: `${path}/stop` }, question),

    /** What is deleted may be the only record of an incident. */
    remove: (question = "Delete for good?") => sending("Delete", { method: "DELETE", path }, question),
  };
}

/**
 * Fetches first, so that a refusal is shown, where a link would save it as the file.
 * @param {import("../api/client.js").Client} client
 * @param {Call} call
 */
async function save(client, call) {
  const href = URL.createObjectURL(await (await client.open(call)).blob());
  h("a", { href, download: call.saveAs }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * @typedef {object} FormSpec
 * @property {string} title
 * @property {string} submit
 * @property {string} path
 * @property {() => Record<string, string>} extra More parameters.
 * @property {() => string} problem Why it cannot be sent, or "".
 * @property {(made: any) => void} onDone
 */

/**
 * A form whose named inputs are the parameters of a POST.
 * @param {App} app
 * @param {FormSpec} spec
 * @param {...import("../ui/dom.js").Child} content
 */
export function postForm(app, { title, submit, path, extra, problem, onDone }, ...content) {
  const command = commandLine();
  const incomplete = h("p", "problem");
  const tries = attempts();
  /** @returns {Call} */
  const call = () => {
    const typed = [...new FormData(form)].map(([key, value]) => [key, String(value).trim()]);
    return { method: "POST", path, params: { ...extra(), ...Object.fromEntries(typed) } };
  };
  const onsubmit = (/** @type {Event} */ e) => {
    e.preventDefault();
    if (problem()) return;
    tries.run(send, async () => {
      onDone(await app.client.send(call()));
      justSent = true;
    });
  };
  /** Until the form is changed or entered anew, only a click sends it again, so that Enter twice is once. */
  let justSent = false;
  const touched = () => {
    justSent = false;
  };
  const onclick = (/** @type {MouseEvent} */ e) => (isRepeat(e) || (justSent && e.detail === 0)) && e.preventDefault();
  // There is a command only for what the button would send.
  const update = () => {
    command.show(problem() ? "" : app.client.curl(call()));
    setText(incomplete, problem());
    command.el.hidden = send.disabled = !!problem();
    incomplete.hidden = !problem();
  };
  const send = h("button", { class: "primary", onclick }, submit);
  // The button comes first, so that what appears below it does not move it from under a second click.
  const form = h(
    "form",
    { class: "padded", onsubmit, oninput: update },
    ...content,
    h("div", null, send),
    tries.el,
    incomplete,
    command.el,
  );
  for (const type of ["input", "focusin"]) form.addEventListener(type, touched);
  return {
    el: h("section", { class: "panel", "aria-label": title }, h("div", "bar", h("h2", null, title)), form),
    update,
  };
}

/**
 * An item of a list, which opens to show more.
 * @param {boolean} open
 * @param {...import("../ui/dom.js").Child} content
 */
export function disclosure(open, ...content) {
  const head = h("summary");
  return { head, el: h("details", { class: "item", open }, head, h("div", "item-body", ...content)) };
}
