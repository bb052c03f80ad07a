// The session table: its slots, what is in them, and the form that starts another.

import { bytes, count, duration, moment, plural } from "../model/format.js";
import { bitsOf, formatProviders } from "../model/providers.js";
import { changeDetector, fill, h } from "../ui/dom.js";
import { badge, facts, field, keyedList, notes, placeholder } from "../ui/widgets.js";
import { actionsOn, disclosure, postForm } from "./actions.js";
import { providerPicker } from "./providerpicker.js";

/** @typedef {import("../api/types.js").Session} Session */
/** @typedef {{sessions: Session[], allowWrite: string, capacity: number}} SessionList */

const blackBoxAdvice =
  "The black box records for as long as the program runs. To turn it off, start that without DIAG_BLACKBOX and diag.WithBlackBox.";

/**
 * @param {import("../app.js").App} app
 * @returns {import("../app.js").View}
 */
export function sessionsView(app) {
  /** @type {import("../api/remote.js").Remote<SessionList>} */
  const table = app.remote();
  const reload = () => {
    table.expire();
    app.refresh();
  };
  const picker = providerPicker(app, ["go.runtime", "go.cpu", "@request", "@call"]);
  const form = postForm(
    app,
    {
      title: "New session",
      submit: "Start session",
      path: "sessions",
      extra: () => ({ providers: picker.value() }),
      problem: picker.problem,
      onDone: (/** @type {Session} */ { id }) => {
        table.expire();
        app.go({ session: id }, { replace: true });
      },
    },
    picker.el,
    h(
      "div",
      "fields",
      field("Name", { name: "name" }),
      field("Duration", { name: "duration", placeholder: "10m", title: "30s, 5m, or forever" }),
      field("Buffer", { name: "buffer", placeholder: "8MiB", title: "Room for events not yet collected" }),
      field("Retain", { name: "retain", placeholder: "32MiB", title: "Room for collected events" }),
    ),
    field("Stop on", { name: "stopOn", placeholder: "@request duration > 500ms" }),
  );
  const slots = h("section", { class: "panel", "aria-label": "Slots" });
  const list = keyedList((/** @type {Session} */ session) => sessionItem(app, session, reload));
  const memory = h("span", "muted");
  const nothing = placeholder();
  const [tableChanged, slotsChanged] = [changeDetector(), changeDetector()];

  function update() {
    picker.update();
    form.update();
    const value = table.want({ path: "sessions" }, 1000);
    const used = app.info.memory;
    if (table.error) nothing.show("Cannot list the sessions", table.error);
    else
      nothing.show(
        value?.sessions.length === 0 ? "No sessions" : "",
        "Choose providers and start one. It records until you stop it, or its duration ends.",
      );
    if (!value || !tableChanged(value, used)) return;
    list.show(value.sessions.toReversed());
    fill(memory, used && `${bytes(used.used)} of ${bytes(used.limit)} in use`);
    if (slotsChanged(value.allowWrite, ...value.sessions.map((s) => s.id + s.state))) fill(slots, slotTable(value));
  }

  const sessions = h(
    "section",
    { class: "panel", "aria-label": "Sessions" },
    h("div", "bar", h("h2", null, "Sessions"), h("span", "spacer"), memory),
    list.el,
    nothing.el,
  );
  return {
    el: h("div", "view manage", form.el, h("div", "column", sessions, slots)),
    update,
    close() {
      for (const part of [table, picker]) part.close();
    },
  };
}

/** @param {SessionList} list */
function slotTable({ sessions, allowWrite, capacity }) {
  const mask = BigInt(allowWrite);
  const writing = bitsOf(mask);
  const cells = Array.from({ length: capacity }, (_, slot) => {
    const session = sessions.find((s) => s.state === "running" && s.slot === slot);
    const taken = writing.includes(slot);
    const holder = session
      ? `session ${session.id} ${session.name ?? ""}`
      : taken
        ? "another server's session"
        : "free";
    return h(
      "i",
      { class: taken ? (session ? "taken" : "taken foreign") : "", title: `Slot ${slot}: ${holder}` },
      slot,
    );
  });
  return [
    h(
      "div",
      "bar",
      h("h2", null, "Slots"),
      h("span", "muted", `${writing.length} of ${capacity} take writes`),
      h("span", "spacer"),
      h("span", "muted", "allow-write mask"),
      h("code", null, `0x${mask.toString(16).padStart(16, "0")}`),
    ),
    h("div", "slots", cells),
  ];
}

/**
 * @param {import("../app.js").App} app
 * @param {Session} first
 * @param {() => void} reload
 */
function sessionItem(app, first, reload) {
  const actions = actionsOn(app, `sessions/${first.id}`, reload);
  const about = h("div");
  const warning = first.kind === "trigger" ? "Disarm its trigger?" : undefined;
  const stop = actions.stop(warning);
  const { el, head } = disclosure(
    app.params.session === first.id,
    about,
    actions.open(),
    actions.download(),
    first.kind === "blackbox" ? h("p", "muted", blackBoxAdvice) : [stop, actions.remove(warning)],
    actions.problem,
  );
  const aboutChanged = changeDetector();
  /** @param {Session} s */
  const show = (s) => {
    stop.hidden = s.state !== "running";
    fill(
      head,
      badge(s.state, s.state === "running" ? "good" : ""),
      h("b", null, s.name || `Session ${s.id}`),
      h("span", "muted grows", s.providers.map((p) => p.name).join(", ")),
      s.dropped > 0 && badge(`${count(s.dropped)} dropped`, "warn"),
      s.evicted > 0 && badge(`${count(s.evicted)} evicted`),
      h("span", "muted lifetime", lifetime(s)),
      h("span", "figure", plural(s.offered, "event")),
      h("span", "figure", bytes(s.memoryBytes)),
    );
    if (!aboutChanged(s.state, s.dropped, s.evicted, s.notes?.join())) return;
    fill(
      about,
      facts([
        [
          "Id",
          `${s.id}${s.state === "running" ? `, in slot ${s.slot}` : ""}${s.kind === "session" ? "" : `, for a ${s.kind}`}`,
        ],
        ["Providers", h("code", null, formatProviders(s.providers))],
        ["Started", moment(s.started)],
        ["Stopped", s.stopped && moment(s.stopped)],
        ["Ended by", s.reason],
        ["Deleted", !!s.idleNs && `after ${duration(s.idleNs)} with no reader`],
        ["Lost", `${count(s.dropped)} dropped, ${count(s.evicted)} evicted`],
      ]),
      notes(s.notes),
    );
  };
  return { el, show };
}

/** @param {Session} session Says when it stops, or when its recording is deleted. */
function lifetime({ state, started, durationNs, expires }) {
  if (state !== "running") return expires ? `expires ${moment(expires)}` : "";
  return durationNs ? `ends ${moment(Date.parse(started) + Number(durationNs) / 1e6)}` : "until stopped";
}
