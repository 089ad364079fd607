// A scrolling list that creates elements only for its visible rows.

const ROW_HEIGHT_PIXELS = 26;

// String children become text nodes, so a label is never parsed as HTML.
export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export class VirtualList {
  #container;
  #createRow;
  #content = createElement("div");
  #items = [];

  // `onClick` receives the item and the click event.
  constructor(container, createRow, onClick = () => {}) {
    this.#container = container;
    this.#createRow = createRow;
    container.append(this.#content);
    container.onscroll = () => this.#render();
    container.onclick = (event) => {
      const row = event.target.closest(".row");
      if (row) onClick(this.#items[row.dataset.index], event);
    };
    new ResizeObserver(() => this.#render()).observe(container);
  }

  setItems(items) {
    this.#items = items;
    this.#content.style.height = `${items.length * ROW_HEIGHT_PIXELS}px`;
    this.#render();
  }

  scrollToIndex(index) {
    const top = index * ROW_HEIGHT_PIXELS, {scrollTop, clientHeight} = this.#container;
    this.#container.scrollTop = Math.min(Math.max(scrollTop, top + ROW_HEIGHT_PIXELS - clientHeight), top);
    this.#render();
  }

  #render() {
    const {scrollTop, clientHeight} = this.#container;
    const start = Math.floor(scrollTop / ROW_HEIGHT_PIXELS);
    const stop = Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT_PIXELS);
    this.#content.replaceChildren(...this.#items.slice(start, stop).map((item, offset) => {
      const row = this.#createRow(item, start + offset);
      row.classList.add("row");
      row.dataset.index = start + offset;
      row.style.top = `${(start + offset) * ROW_HEIGHT_PIXELS}px`;
      row.style.height = `${ROW_HEIGHT_PIXELS}px`;
      return row;
    }));
  }
}
