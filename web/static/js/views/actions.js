// What can be done to a session, a trigger or a capture. Each action stands beside its curl command.

import { noRecordingParams } from "../app.js";
import { h, icon } from "../ui/dom.js";
import { attempts, button, commandLine, dropdown } from "../ui/widgets.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../api/client.js").Call} Call */

/** @type {Record<string, string>} Where it is not the format's own name. */
const extensions = { pprof: "pb.gz", speedscope: "speedscope.json", chrome: "json", top: "txt", gotrace: "trace" };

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
  /** @param {Call} call */
  const send = (call) => tries.run(() => client.send(call).then(onDone));

  return {
    problem: tries.el,

    /** @param {string} view */
    open(view) {
      const link = h(
        "a",
        { class: "button primary", href: app.href({ src: path, last: "", route: "", ...noRecordingParams }, view) },
        "Open",
      );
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
      return row(
        [button([icon("download"), "Download"], () => tries.run(() => save(client, call()))), format.el],
        command.el,
      );
    },

    stop() {
      /** @type {Call} */
      const call = { method: "POST", path: `${path}/stop` };
      return row(
        button("Stop", () => send(call)),
        commandLine(client.curl(call)).el,
      );
    },

    /** It takes a second click, since what is deleted may be the only record of an incident. */
    remove() {
      /** @type {Call} */
      const call = { method: "DELETE", path };
      const [idle, armed] = ["Delete", "Delete for good?"];
      /** @param {MouseEvent} e A double click is one decision, not two. */
      const onclick = (e) => (el.textContent === armed && e.detail < 2 ? send(call) : el.replaceChildren(armed));
      /** @type {HTMLElement} */
      const el = h(
        "button",
        { type: "button", class: "danger", onclick, onblur: () => el.replaceChildren(idle) },
        idle,
      );
      return row(el, commandLine(client.curl(call)).el);
    },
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
 * A form whose named inputs are the parameters of a POST.
 * @param {App} app
 * @param {{title: string, submit: string, path: string, extra?: () => Record<string, string>, onDone: (made: any) => void}} spec
 * @param {...import("../ui/dom.js").Child} content
 */
export function postForm(app, { title, submit, path, extra, onDone }, ...content) {
  const command = commandLine();
  const tries = attempts();
  /** @returns {Call} */
  const call = () => {
    const typed = [...new FormData(form)].map(([key, value]) => [key, String(value).trim()]);
    return { method: "POST", path, params: { ...extra?.(), ...Object.fromEntries(typed) } };
  };
  const onsubmit = (/** @type {Event} */ e) => {
    e.preventDefault();
    tries.run(() => app.client.send(call()).then(onDone));
  };
  const update = () => command.show(app.client.curl(call()));
  const form = h(
    "form",
    { class: "padded", onsubmit, oninput: update },
    ...content,
    command.el,
    tries.el,
    h("div", null, h("button", "primary", submit)),
  );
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
