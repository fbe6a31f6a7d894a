// A table or a chart, with its controls. The controls are built once, so that they keep the keyboard's focus.

import { bar, button, element, setChildren } from "../../../web/static/elements.js";
import { chartView } from "./chart.js";
import { Collection } from "./collection.js";
import { columnsOf } from "./columns.js";
import { filterControls } from "./filter.js";
import { counted, formatCount } from "./format.js";
import { collectionNotices } from "./notices.js";
import { headerCell, tableFrame, tableRows } from "./values.js";

const TABLE_PAGE = 10;
const CHART_PAGE = 31;

export class ListView {
  constructor(view, callTool) {
    this.view = view;
    this.isGroups = view.layout === "chart";
    this.noun = this.isGroups ? "group" : "row";
    this.collection = new Collection(view, callTool, () => this.draw());
    this.columns = [];
    const totals = columnsOf(view.part, view.fields).filter(
      ({ field, kind }) => field.role === "total" && kind === "number",
    );
    this.totals = totals.map(({ field }) => field);
    // The total that the chart shows. With none, the groups are a table.
    this.charted = this.totals[0];

    this.head = element("tr");
    this.body = element("tbody");
    this.table = tableFrame(view.title, element("thead", {}, this.head), this.body);
    this.filter = element("div");
    this.chart = element("div");
    this.empty = element("p", { className: "empty" });
    this.notices = element("div", { className: "notices", ariaLive: "polite" });
    this.range = element("p", { className: "quiet range", role: "status" });
    this.showAll = button("Show all", () => this.setQuery({}));
    this.previous = this.pageButton("Previous", () => Math.max(this.collection.start - this.pageSize, 0));
    this.next = this.pageButton("Next", () => this.end);
    this.modes = this.totals.length ? [...this.totals, undefined].map((total) => this.modeButton(total)) : [];
    const modes =
      this.modes.length > 0 &&
      element(
        "div",
        { className: "modes" },
        this.modes.map(({ node }) => node),
      );
    this.node = element(
      "div",
      { className: "list" },
      modes,
      this.filter,
      this.notices,
      this.chart,
      this.table,
      this.empty,
      bar(this.range, this.showAll, this.previous, this.next),
    );
    this.draw();
  }

  get pageSize() {
    return this.charted ? CHART_PAGE : TABLE_PAGE;
  }

  get end() {
    return Math.min(this.collection.start + this.pageSize, this.collection.loaded.rows.length);
  }

  setQuery(changes) {
    this.collection.setQuery({ ...this.collection.wanted, ...changes }, this.pageSize);
  }

  // A `disabled` button would lose the keyboard's focus on the last page.
  pageButton(label, start) {
    const node = button(label, () => node.ariaDisabled !== "true" && this.collection.turnTo(start(), this.pageSize));
    return node;
  }

  modeButton(total) {
    const choose = () => {
      this.charted = total;
      this.collection.turnTo(0, this.pageSize);
      this.draw();
    };
    return { total, node: button(total?.label ?? "Table", choose) };
  }

  // The user's sort, or else the model's.
  sortOf(column) {
    const { sort } = this.collection.wanted;
    if (sort) return sort.column.id === column.id ? sort : undefined;
    const given = this.view.sort ?? "";
    return [column.id, column.path.join(".")].includes(given.replace(/^-/, "")) && given
      ? { descends: given.startsWith("-") }
      : undefined;
  }

  // `pick` has no path for a row that is not an object.
  canQuery(column) {
    return column.kind !== "nested" && (column.id !== "" || !this.collection.canCall);
  }

  // Later rows may have fields that the first ones lack.
  updateColumns() {
    const { first, loaded } = this.collection;
    const rows = loaded === first || loaded.isLocal ? first.rows : [...first.rows, ...loaded.rows];
    const fields = [...first.fields, ...loaded.fields].map((field) =>
      field.role === "group" ? { ...field, period: this.view.period } : field,
    );
    const columns = rows.length ? columnsOf(rows, fields) : [];
    const idsOf = (each) => JSON.stringify(each.map(({ id }) => id));
    const isSame = idsOf(columns) === idsOf(this.columns);
    this.columns = columns;
    if (isSame) return;

    const focused = [...this.head.children].findIndex((cell) => cell.contains(document.activeElement));
    const sortBy = (column) => () =>
      this.setQuery({ sort: { column, descends: this.sortOf(column)?.descends === false } });
    const header = (column) =>
      headerCell(column, this.canQuery(column) ? button(column.label, sortBy(column)) : column.label);
    setChildren(this.head, columns.map(header));
    this.head.children[focused]?.querySelector("button")?.focus();

    // The server would filter the rows before it groups them.
    const filtered = this.isGroups && this.collection.canCall ? [] : columns.filter((column) => this.canQuery(column));
    if (filtered.length && !this.filter.firstChild && (rows.length > 1 || first.hasMore)) {
      this.filter.append(filterControls(filtered, (filter) => this.setQuery({ filter })));
    }
  }

  rangeText() {
    const { start, loaded, canCall } = this.collection;
    const { rows, count, detached, hasMore } = loaded;
    const isReachable = canCall && !detached;
    const total = isReachable && count !== undefined ? count : rows.length;
    const all = counted(total, this.noun) + (isReachable && hasMore && count === undefined ? " or more" : "");
    const isOnePage = start === 0 && this.end === total;
    const range = isOnePage || !rows.length ? all : `${formatCount(start + 1)}–${formatCount(this.end)} of ${all}`;
    if (!detached || !canCall || loaded.isLocal) return range;
    return count > total ? `${range}, out of ${formatCount(count)}` : `${range}, which may not be all`;
  }

  draw() {
    const { collection, charted } = this;
    const { start, loaded, wanted, isLoading } = collection;
    if (loaded !== this.drawn) this.updateColumns();
    const rows = loaded.rows.slice(start, this.end);
    // While a call runs, the old rows stay as they are.
    if (!isLoading) {
      const keys = this.columns.map(({ field }) => field).filter(({ role }) => role === "group");
      setChildren(this.chart, charted && rows.length > 0 && chartView(rows, loaded.rows, keys, charted));
      setChildren(this.body, !charted && tableRows(rows, this.columns));
      this.table.hidden = Boolean(charted) || !this.columns.length;
      setChildren(this.notices, collectionNotices(collection, this.noun));
    }
    this.drawn = loaded;
    this.node.ariaBusy = String(isLoading);
    this.filter.hidden = Boolean(charted) && !wanted.filter;
    for (const { total, node } of this.modes) node.ariaPressed = String(total === charted);
    this.columns.forEach((column, index) => {
      const sort = this.sortOf(column);
      this.head.children[index].ariaSort = sort ? (sort.descends ? "descending" : "ascending") : null;
    });

    const hasNext = this.end < loaded.rows.length || collection.canLoadMore;
    const isEmpty = !rows.length && !loaded.hasMore && !(loaded.count > 0);
    this.empty.textContent = !isEmpty ? "" : collection.query.filter ? "No rows match the filter." : "No results.";
    this.range.textContent = isLoading ? "Loading…" : isEmpty ? "" : this.rangeText();
    this.showAll.hidden = !(loaded.detached && collection.canCall);
    this.previous.hidden = this.next.hidden = start === 0 && !hasNext;
    this.previous.ariaDisabled = String(start === 0);
    this.next.ariaDisabled = String(!hasNext);
  }
}
