// The rows behind a table or a chart, and which of them are on the screen.

import { applyQuery, callFor } from "./query.js";
import { readFailure, readResult } from "./result.js";

// Rows in the order of one query, from the first on. `count` is how many there are, if that is known.
function rowsFrom({ part: rows, extent, fields }, earlier = { rows: [], fields: [] }) {
  const all = [...earlier.rows, ...rows];
  const count = extent.count ?? (extent.open ? undefined : all.length);
  // After a reply with no rows, another call would bring none either.
  const isExhausted = !rows.length && earlier.rows.length > 0;
  return {
    ...extent,
    rows: all,
    count: isExhausted ? all.length : count,
    hasMore: !isExhausted && (count === undefined || all.length < count),
    shortened: extent.shortened || earlier.shortened,
    fields: [...earlier.fields, ...fields],
  };
}

export class Collection {
  // The query that the rows on the screen answer, and the index of the first of those rows.
  query = {};
  start = 0;
  // The query that the user last asked for. It differs from `query` while a call is running.
  wanted = {};
  isLoading = false;
  failure = null;
  #latestRequest = 0;

  // `callTool` is null if the host allows no calls. `onChange` runs after each change of state.
  constructor(view, callTool, onChange) {
    this.first = this.loaded = rowsFrom(view);
    this.call = callTool && view.call;
    this.callTool = callTool;
    this.onChange = onChange;
    // If the result has every row, the view needs no call.
    this.hasEveryRow = !this.first.hasMore && !this.first.detached;
  }

  get canCall() {
    return Boolean(this.call) && !this.hasEveryRow;
  }

  get canLoadMore() {
    return this.canCall && this.loaded.hasMore && !this.loaded.detached && !this.loaded.isLocal;
  }

  setQuery(query, pageSize) {
    this.wanted = query;
    const isPlain = !query.sort && !query.filter;
    if (this.canCall && (!isPlain || this.first.detached)) return this.#load(query, undefined, 0, pageSize);
    this.#show(query, isPlain ? this.first : this.#queriedLocally(query), 0);
  }

  turnTo(start, pageSize) {
    // The rows on the screen are about to be replaced, and a double click must not make two calls.
    if (this.isLoading) return;
    if (this.canLoadMore && this.loaded.rows.length < start + pageSize)
      return this.#load(this.query, this.loaded, start, pageSize);
    this.#show(this.query, this.loaded, start);
  }

  #queriedLocally(query) {
    const rows = applyQuery(this.first.rows, query);
    return { ...this.first, rows, count: rows.length, hasMore: false, isLocal: true };
  }

  #show(query, loaded, start, failure = null) {
    this.#latestRequest += 1;
    // The last rows may have been deleted since they were counted.
    const hasRows = start === 0 || start < loaded.rows.length;
    Object.assign(this, {
      query,
      wanted: query,
      loaded,
      start: hasRows ? start : this.start,
      failure,
      isLoading: false,
    });
    this.onChange();
  }

  async #load(query, loaded, start, pageSize) {
    const request = ++this.#latestRequest;
    const isNewQuery = !loaded;
    this.isLoading = true;
    this.onChange();
    try {
      do {
        const result = await this.callTool(callFor(this.call, query, loaded?.rows.length ?? 0));
        // The user has asked for something else in the meantime.
        if (request !== this.#latestRequest) return;
        if (result.isError) throw new Error(readFailure(result).message);
        const view = readResult(result);
        if (!view.path || !Array.isArray(view.part)) throw new Error("The answer does not have the rows.");
        loaded = { ...rowsFrom(view, loaded), detached: false };
      } while (loaded.hasMore && loaded.rows.length < start + pageSize);
      this.#show(query, loaded, start);
    } catch (error) {
      if (request !== this.#latestRequest) return;
      if (isNewQuery) this.#show(query, this.#queriedLocally(query), 0, error.message);
      else this.#show(query, loaded, start, error.message);
    }
  }
}
