// The events of the scope, newest at the bottom. The timeline shows it in brief.

import { FilteredLog } from "../model/eventlog.js";
import { clock, count, plural } from "../model/format.js";
import { eventOf, levels } from "../model/lines.js";
import { isLoss, lossText, summarize } from "../model/summary.js";
import { allTime, encodeRange, parseTime } from "../model/time.js";
import { hasFailed } from "../model/work.js";
import { changeDetector, h, icon, setText } from "../ui/dom.js";
import { VirtualTable } from "../ui/table.js";
import { button, chip, copyButton, dropdown, placeholder, textBox, toggle } from "../ui/widgets.js";
import { whyEmpty } from "./empty.js";
import { eventSupply, fixedRange, sampleProviders } from "./eventsupply.js";

/** @typedef {import("../model/lines.js").Row} Row */

/** The longest that one turn may filter, so that typing is never held up. */
const sliceMs = 15;
const levelOptions = [
  ["", "All levels"],
  ...levels
    .slice(0, 4)
    .toReversed()
    .map((l) => [l, l === "critical" ? l : `${l} and up`]),
];

/**
 * @param {import("../app.js").App} app
 * @param {{brief?: boolean}} [options]
 */
export function eventsPanel(app, { brief = false } = {}) {
  const { source } = app;
  const { recording } = source;
  let following = !app.params.event;
  /** @type {Row | null} */
  let selected = null;
  /** Its number in the log. */
  let selectedNumber = -1;
  const supply = eventSupply(app);
  let filtered = new FilteredLog(recording.log, { range: allTime });
  let filling = false;
  let nextSlice = 0;
  const [filterChanged, searchChanged, loadingChanged] = Array.from({ length: 3 }, changeDetector);

  /** @type {VirtualTable<number>} */
  const table = new VirtualTable({
    label: "Events",
    kind: "events",
    headings: ["Time", "Event", "Fields"],
    render: (number) => renderRow(filtered.row(number)),
    onScroll: (atEnd) => {
      following = atEnd && !selected;
    },
    onSelect: (number) => {
      following = false;
      [selected, selectedNumber] = [filtered.row(number), number];
      app.go({ event: String(eventOf(selected).seq) }, { view: "events", replace: !brief });
    },
  });
  const follow = toggle(
    "Follow",
    (on) => {
      following = on;
      app.go(on ? { event: "" } : {}, { replace: true });
    },
    "Keep to the newest events",
  );
  follow.el.setAttribute("aria-keyshortcuts", "f");
  const type = dropdown("Event type", (value) => app.go({ type: value }));
  const level = dropdown("Level", (value) => app.go({ level: value }));
  const searchAttributes = { placeholder: "Search", "aria-label": "Search events", "aria-keyshortcuts": "/" };
  const search = textBox(searchAttributes, "input", (q) => app.go({ q }, { replace: true }));
  const whereAttributes = {
    class: "wide",
    placeholder: "@request duration > 50ms",
    title: "A condition, which the server applies. Press Enter.",
    "aria-label": "Condition",
  };
  const where = textBox(whereAttributes, "change", (value) => app.go({ where: value.trim() }));
  const failed = toggle("Failed", (on) => app.go({ failed: on ? "1" : "" }), "Only work that failed, and errors");
  const activity = chip("Show the events of all activities", () => app.go({ activity: "" }));
  const summary = h("span", "muted summary");
  const earlier = button("Load the earlier ones", () => app.go({ earlier: "1" }), { class: "link" });
  const full = h("a", "more", "Open", icon("arrow"));
  const nothing = placeholder();

  const curl = copyButton(() => app.client.curl(supply.call()), "Copy the curl command for these events", "terminal");
  const controls = brief
    ? [h("h2", null, "Events"), summary, h("span", "spacer"), full]
    : [type.el, level.el, failed.el, search.el, where.el, activity.el, h("span", "spacer"), follow.el, curl];

  function filter() {
    const { type, level, q, range, at, last, where, activity, failed } = app.params;
    const log = supply.log();
    const fixed = fixedRange(app);
    if (log !== filtered.log) {
      // Numbers mean other rows now.
      table.show([], () => false);
      selected = null;
    }
    if (filterChanged(log, type, level, q, range, at, last, activity, failed)) {
      const samples = !!where;
      filtered = new FilteredLog(log, {
        range: fixed ?? allTime,
        type,
        samples,
        level,
        search: q,
        activity,
        failed: !!failed,
      });
      filling = true;
    }
    // The last of what was loading may come with the news that it has ended.
    if (loadingChanged(log, supply.loading()) && filtered.behind > 0) filling = true;
    // Rows are not added or dropped under a reader, except to finish what a new filter began.
    const loading = (supply.loading() || !source.running) && filtered.behind > 0;
    const awaited = !!app.params.event && !selected;
    if (filling || loading || awaited || (fixed ? log.forgotten === 0 : following)) takeSlice();
  }

  function takeSlice() {
    const until = performance.now() + sliceMs;
    do filtered.catchUp(1000);
    while (filtered.behind > 0 && performance.now() < until);
    if (!fixedRange(app) && app.lastSeconds < Infinity) filtered.dropBefore(app.bounds.to - app.lastSeconds * 1000);
    filling = filtered.behind > 0;
    clearTimeout(nextSlice);
    if (filling) nextSlice = setTimeout(takeSlice);
  }

  /** Finds the event that the URL names, as after a reload or Back. */
  function select() {
    const prefix = `{"seq":${app.params.event},`;
    const { numbers, row } = filtered;
    const changed = searchChanged(prefix, filtered, numbers.at(-1));
    if (selected?.text.startsWith(prefix)) return;
    const index = app.params.event && changed ? numbers.findLastIndex((n) => row(n).text.startsWith(prefix)) : -1;
    [selected, selectedNumber] = index < 0 ? [null, -1] : [row(numbers[index]), numbers[index]];
    if (index < 0) return;
    table.show(numbers, () => false);
    table.reveal(index);
  }

  function update() {
    const { params } = app;
    filter();
    select();
    const moves = source.running && !fixedRange(app);
    // What matters of a death is at its end.
    const died = !!source.about && "death" in source.about && !params.range;
    table.show(filtered.numbers, (n) => n === selectedNumber, following && (moves || died));
    follow.show(following);
    follow.el.hidden = !moves;
    type.show(typeOptions(source), params.type);
    level.show(levelOptions, params.level);
    failed.show(!!params.failed);
    search.show(params.q);
    where.show(params.where);
    activity.show(params.activity ? `Within #${params.activity}` : "");
    full.href = app.href({}, "events");
    earlier.hidden = !supply.hasEarlier();
    const parts = [
      plural(filtered.numbers.length, "row"),
      supply.hasEarlier() && `since ${clock(recording.logFrom)}`,
      !following && moves && filtered.behind > 0 && `${count(filtered.behind)} newer to come`,
      !fixedRange(app) && filtered.log.forgotten > 0 && `${count(filtered.log.forgotten)} older no longer in this page`,
      supply.cutAt() && `only up to ${clock(supply.cutAt(), true)}: select a range or give a condition for the rest`,
    ];
    setText(summary, parts.filter(Boolean).join(" · "));
    if (supply.refusal()) nothing.show("The server refused that", supply.refusal());
    else if (filtered.numbers.length > 0) nothing.show("");
    else if (filling || supply.loading()) nothing.show("Loading…");
    else nothing.show(...whyNoEvents(app));
  }

  return {
    el: h(
      "section",
      { class: "panel", "aria-label": "Events" },
      h("div", "bar", controls),
      h("div", "content", table.el, nothing.el),
      !brief && h("div", "foot", summary, " ", earlier),
    ),
    update,
    selected: () => selected,
    close() {
      clearTimeout(nextSlice);
      supply.close();
    },
  };
}

/**
 * Returns the address of an activity's events, with no other filter left to hide any.
 * @param {import("../app.js").App} app
 * @param {number | bigint} id
 * @param {number} [start] If known, it spares reading a whole recording.
 * @param {number} [durationNs]
 */
export function activityHref(app, id, start, durationNs) {
  const cleared = { type: "", level: "", failed: "", q: "", where: "", event: "" };
  if (start === undefined) return app.href({ ...cleared, activity: String(id) }, "events");
  // What it started may go on after it.
  const to = durationNs === undefined ? Infinity : start + durationNs / 1e6 + 2000;
  const span = to < Infinity ? { range: encodeRange({ from: start - 1, to }) } : { range: "", at: "", last: "0" };
  return app.href({ ...cleared, ...span, activity: String(id) }, "events");
}

/** @param {Row} row */
function renderRow(row) {
  const event = eventOf(row);
  const { name, level } = row.type;
  const time = h("span", "muted", clock(parseTime(event.time), true));
  if (isLoss(row.type)) return { class: "loss", cells: [time, name.replace("diag/", ""), lossText(event)] };
  const pairs = summarize(row, event).map(([key, value]) => [key && h("span", "muted", `${key}=`), `${value}  `]);
  return {
    class: `level-${hasFailed(row, event) ? "error" : level}`,
    cells: [time, h("span", { class: "event-name", title: level }, name), h("span", "code", pairs)],
  };
}

/** @param {import("../api/source.js").Source} source */
function typeOptions(source) {
  const seen = [...source.recording.reader.types.values()];
  const names = [
    ...sampleProviders(source),
    ...seen.flatMap(({ name }) => [name, name.slice(0, name.lastIndexOf("/"))]),
  ];
  return [["", "All but samples"], ...[...new Set(names)].sort().map((name) => [name, name])];
}

/** @type {(app: import("../app.js").App) => [string, string?]} */
function whyNoEvents(app) {
  const { params, source } = app;
  const title = "No events";
  const known = whyEmpty(app);
  if (known) return known;
  const filters = ["q", "type", "level", "where", "failed", "activity"];
  if (filters.some((key) => params[key])) return [title, "None matches. Loosen the filters."];
  if (params.range) return [title, "None happened in this range. Select a longer one."];
  return [
    title,
    source.growing ? "None has arrived yet." : "This recording has none but samples. See the flame graph.",
  ];
}
