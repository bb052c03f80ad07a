// The events of the scope, newest at the bottom. The timeline shows it in brief.

import { EventStream } from "../api/stream.js";
import { EventLog, FilteredLog } from "../model/eventlog.js";
import { clock, count, plural } from "../model/format.js";
import { eventOf, LineReader, levels } from "../model/lines.js";
import { lossText, summarize } from "../model/summary.js";
import { allTime, parseTime, rangeParams } from "../model/time.js";
import { changeDetector, h, icon, setText } from "../ui/dom.js";
import { VirtualTable } from "../ui/table.js";
import { copyButton, dropdown, placeholder, textBox, toggle } from "../ui/widgets.js";

/** @typedef {import("../model/lines.js").Row} Row */

/** The rows that one turn may filter, so that typing is never held up. */
const sliceRows = 20_000;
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
  /** @type {{log: EventLog, stream: EventStream} | null} Events that the server picks out. */
  let fetched = null;
  let filtered = new FilteredLog(recording.log, { range: allTime });
  let filling = false;
  let nextSlice = 0;
  const [fetchChanged, filterChanged, searchChanged] = Array.from({ length: 3 }, changeDetector);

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
    placeholder: "go.http/Request duration > 50ms",
    title: "A condition, which the server applies. Press Enter.",
    "aria-label": "Condition",
  };
  const where = textBox(whereAttributes, "change", (value) => app.go({ where: value.trim() }));
  const summary = h("span", "muted summary");
  const full = h("a", "more", "Open", icon("arrow"));
  const nothing = placeholder();

  /** The range that is fixed by a selection or a pause; the log's own bound stands in for a moving one. */
  const fixedRange = () => (app.selection || app.pausedAt ? app.scope : null);
  const call = () => ({
    path: `${source.path}/events`,
    params: {
      where: app.params.where,
      ...rangeParams(fixedRange()),
      follow: fixedRange() || !source.live ? "false" : "",
    },
    streams: true,
  });
  const curl = copyButton(() => app.client.curl(call()), "Copy the curl command for these events", "terminal");
  const controls = brief
    ? [h("h2", null, "Events"), summary, h("span", "spacer"), full]
    : [type.el, level.el, search.el, where.el, h("span", "spacer"), follow.el, curl];

  /** The server judges conditions, and may still hold a range that this page has let go of. */
  function chooseLog() {
    const { where, range, at, last } = app.params;
    if (fetchChanged(where, range, at, last, source.path)) {
      fetched?.stream.close();
      fetched = null;
      const { forgotten } = recording.log;
      if (
        source.path &&
        (where || (forgotten > 0 && (fixedRange()?.from ?? Infinity) < recording.log.snapshot()(forgotten).when))
      ) {
        const [log, reader] = [new EventLog(), new LineReader()];
        const stream = new EventStream(app.client, call(), (lines) => {
          for (const line of lines) log.add(reader.read(line));
        });
        fetched = { log, stream };
      }
    }
    return fetched?.log ?? recording.log;
  }

  function filter() {
    const { type, level, q, range, at, last, where } = app.params;
    const log = chooseLog();
    if (log !== filtered.log) {
      // Numbers mean other rows now.
      table.show([], () => false);
      selected = null;
    }
    if (filterChanged(log, type, level, q, range, at, last)) {
      const within = fixedRange() ?? {
        from: app.lastSeconds < Infinity && recording.extent ? app.scope.from : -Infinity,
        to: Infinity,
      };
      filtered = new FilteredLog(log, { range: within, type, samples: !!where, level, search: q });
      filling = true;
    }
    // Rows are not added or dropped under a reader, except to finish what a new filter began.
    const loading =
      (fetched ? fetched.stream.state.phase !== "ended" && !!fixedRange() : !source.live) && filtered.behind > 0;
    const awaited = !!app.params.event && !selected;
    if (filling || loading || awaited || (following && !fixedRange()) || (fixedRange() && log.forgotten === 0)) {
      takeSlice();
    }
  }

  function takeSlice() {
    filtered.catchUp(sliceRows);
    filling = filtered.behind > 0;
    clearTimeout(nextSlice);
    if (filling) nextSlice = setTimeout(filtered.behind > sliceRows ? takeSlice : update);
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
    table.show(filtered.numbers, (n) => n === selectedNumber, following && source.live && !fixedRange());
    follow.show(following);
    follow.el.hidden = !source.live || !!fixedRange();
    type.show(typeOptions(recording.reader), params.type);
    level.show(levelOptions, params.level);
    search.show(params.q);
    where.show(params.where);
    full.href = app.href({}, "events");
    const parts = [
      plural(filtered.numbers.length, "row"),
      !following && !fixedRange() && filtered.behind > 0 && `${count(filtered.behind)} newer to come`,
      !fixedRange() && filtered.log.forgotten > 0 && `${count(filtered.log.forgotten)} older no longer in this page`,
    ];
    setText(summary, parts.filter(Boolean).join(" · "));
    const refusal = fetched?.stream.state.reason;
    if (refusal) nothing.show("The server refused that", refusal);
    else nothing.show(filtered.numbers.length || filling ? "" : "No events", whyNoEvents(app));
  }

  return {
    el: h(
      "section",
      { class: "panel", "aria-label": "Events" },
      h("div", "bar", controls),
      h("div", "content", table.el, nothing.el),
      !brief && h("div", "foot", summary),
    ),
    update,
    selected: () => selected,
    close() {
      clearTimeout(nextSlice);
      fetched?.stream.close();
    },
  };
}

/** @param {Row} row */
function renderRow(row) {
  const event = eventOf(row);
  const { name, level } = row.type;
  const time = h("span", "muted", clock(parseTime(event.time), true));
  if (name === "diag/Lost") return { class: "loss", cells: [time, "Lost", lossText(event)] };
  const pairs = summarize(row, event).map(([key, value]) => [key && h("span", "muted", `${key}=`), `${value}  `]);
  return {
    class: `level-${event.error || (name.startsWith("go.http/") && event.fields.status >= 500) ? "error" : level}`,
    cells: [time, h("span", { class: "event-name", title: level }, name), h("span", "code", pairs)],
  };
}

/** @param {LineReader} reader */
function typeOptions(reader) {
  const names = [...reader.types.values()].flatMap(({ name }) => [name, name.slice(0, name.lastIndexOf("/"))]);
  return [["", "All but samples"], ...[...new Set(names)].sort().map((name) => [name, name])];
}

/** @param {import("../app.js").App} app */
function whyNoEvents({ params, source }) {
  if (params.q || params.type || params.level || params.where) return "None matches. Loosen the filters.";
  if (params.range) return "None happened in this range. Select a longer one.";
  return source.growing ? "None has arrived yet." : "This recording has none but samples. See the flame graph.";
}
