// A sortable table that shows one page of any number of rows.

import { createElement } from "#dom";
import { formatNumber } from "#format";

const PAGE_SIZE = 10;

/** Sort `rows` by the column that `order` names; a leading "-" reverses it. Missing values come last. */
export function sortRows(rows, columns, order) {
  const sign = order.startsWith("-") ? -1 : 1;
  const column = columns.find(({ key }) => key === order.replace(/^-/, ""));
  if (!column) return rows;
  const values = Array.from(rows, column.getSortKey ?? column.getValue);
  const compareValues = (a, b) => Number.isNaN(a) - Number.isNaN(b) || sign * ((a > b) - (a < b));
  const positions = Int32Array.from(values.keys()).sort((a, b) => compareValues(values[a], values[b]) || a - b);
  return positions.map((position) => rows[position]);
}

export class Table {
  #columns;
  #headers;
  #body = createElement("tbody");
  #status = createElement("span");
  #previous = createElement("button", { onclick: () => this.#showPage(this.#page - 1) }, "Previous page");
  #next = createElement("button", { onclick: () => this.#showPage(this.#page + 1) }, "Next page");
  #rows = [];
  #order = "";
  #page = 0;
  #emptyText = "";

  /** A column is {key, title, getValue(row)}, and optionally getSortKey(row), digitCount for a number, and onClick(row). */
  constructor(container, columns, onSort) {
    this.#columns = columns;
    this.#headers = columns.map(({ key, title, digitCount }) => {
      const button = createElement("button", { onclick: () => onSort(this.#order === key ? `-${key}` : key) }, title);
      return createElement("th", { scope: "col", className: digitCount ? "number" : "" }, button);
    });
    container.append(
      createElement("table", {}, createElement("thead", {}, createElement("tr", {}, ...this.#headers)), this.#body),
      createElement("div", { className: "pager" }, this.#previous, " ", this.#next, " ", this.#status),
    );
  }

  showRows(rows, order, emptyText = "No rows.") {
    [this.#rows, this.#order, this.#emptyText] = [sortRows(rows, this.#columns, order), order, emptyText];
    this.#columns.forEach(({ key }, index) => {
      this.#headers[index].ariaSort = order === key ? "ascending" : order === `-${key}` ? "descending" : null;
    });
    this.#showPage(0);
  }

  #showPage(page) {
    const count = this.#rows.length;
    this.#page = page;
    const [first, stop] = [page * PAGE_SIZE, Math.min((page + 1) * PAGE_SIZE, count)];
    const createRow = (row) => createElement("tr", {}, ...this.#columns.map((column) => createCell(column, row)));
    this.#body.replaceChildren(...Array.from(this.#rows.slice(first, stop), createRow));
    this.#status.textContent = count ? `${formatNumber(first + 1)} to ${formatNumber(stop)} of ${formatNumber(count)}` : this.#emptyText;
    this.#previous.disabled = page === 0;
    this.#next.disabled = stop === count;
  }
}

function createCell({ getValue, digitCount, onClick }, row) {
  const text = digitCount ? formatNumber(getValue(row), digitCount) : getValue(row);
  const content = onClick && text ? createElement("button", { onclick: () => onClick(row) }, text) : text;
  return createElement("td", { className: digitCount ? "number" : "" }, content);
}
