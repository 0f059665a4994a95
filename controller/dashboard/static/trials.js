// Trials: the sortable list that leads to a replay.
"use strict";

const PAGE_ROWS = 50;
const TRIAL_COLUMNS = [
  { key: "id", title: "Trial", show: (id) => (canReplay(id) ? element("a", { href: `#trial/${id}` }, `#${id}`) : `#${id}`) },
  { key: "started_at", title: "Started", show: clock, className: "wide-only" },
  { key: "policy", title: "Policy", className: "text" },
  { key: "source", title: "Rig", show: (source) => badge(source === "virtual" ? "Virtual" : "Physical", source) },
  { key: "outcome", title: "Outcome", show: outcomeBadge },
  { key: "reward", title: "Reward", show: (value) => number(value, 0), className: "number", hint: HINTS.reward },
  { key: "upright_s", title: "Upright at", show: (value) => number(value, 2, " s"), className: "number", hint: HINTS.upright },
  { key: "jitter", title: "Jitter", show: (value) => percent(value, 1), className: "number wide-only", hint: HINTS.jitter },
  { key: "latency_p99_s", title: "Latency p99", show: (value) => number(value, 2, " ms", 1000), className: "number wide-only" },
  { key: "remark", title: "Reason, note", className: "text remark" },
];

const trialsView = {
  trials: [], sortKey: "id", direction: -1, page: 0,

  pause: () => 3000,
  load: () => ask("trials", filters.query("trials")),
  isEmpty: (data) => data.choices?.campaigns.length === 0,

  render({ columns, rows, choices }) {
    this.trials = rows.map((row) => {
      const trial = Object.fromEntries(columns.map((name, index) => [name, row[index]]));
      trial.remark = [trial.stop_reason, trial.note].filter(Boolean).join(" · ") || null;
      return trial;
    });
    filters.show("trials", choices, [...new Set(this.trials.map(({ source }) => source))].sort());
    this.showPage(this.page);
  },

  sortBy(key) {
    this.direction = key === this.sortKey ? -this.direction : 1;
    this.sortKey = key;
    this.showPage(0);
  },

  /** In the chosen order, with empty cells last either way. */
  sorted() {
    const { sortKey: key, direction } = this, words = new Intl.Collator(undefined, { numeric: true });
    return this.trials.toSorted(({ [key]: a }, { [key]: b }) => {
      if (a == null || b == null) return (a == null) - (b == null);
      return direction * (typeof a === "string" ? words.compare(a, b) : a - b);
    });
  },

  showPage(page) {
    const total = this.trials.length, lastPage = Math.max(Math.ceil(total / PAGE_ROWS) - 1, 0);
    this.page = Math.min(page, lastPage);
    const first = this.page * PAGE_ROWS, shown = this.sorted().slice(first, first + PAGE_ROWS);
    if (!$("#trials th")) $("#trials thead").append(this.head());
    TRIAL_COLUMNS.forEach(({ key }, index) => {
      const order = this.direction > 0 ? "ascending" : "descending";
      $("#trials thead tr").cells[index].ariaSort = key === this.sortKey ? order : null;
    });
    fill($("#trials tbody"), ...shown.map((trial) => this.row(trial)));
    const replays = this.trials.filter(({ id }) => canReplay(id)).length;
    fill($("#trials-count"),
      total ? `${first + 1}–${first + shown.length} of ${counted(total, "trial")}` : "No trial matches these filters.",
      replays < total && `. This report holds replays of ${replays}.`);
    for (const [id, to] of [["#page-back", this.page - 1], ["#page-on", this.page + 1]]) {
      Object.assign($(id), { hidden: !lastPage, disabled: to < 0 || to > lastPage, onclick: () => this.showPage(to) });
    }
  },

  head() {
    return element("tr", {}, ...TRIAL_COLUMNS.map(({ key, title, className = "", hint = "" }) =>
      element("th", { className, title: hint }, element("button", { onclick: () => this.sortBy(key) }, title))));
  },

  row(trial) {
    const cells = TRIAL_COLUMNS.map(({ key, show, className = "" }) =>
      element("td", { className, title: show ? "" : trial[key] ?? "" }, show ? show(trial[key]) : trial[key]));
    const opens = { className: "opens", onclick: () => { location.hash = `trial/${trial.id}`; } };
    return element("tr", canReplay(trial.id) ? opens : {}, ...cells);
  },
};
