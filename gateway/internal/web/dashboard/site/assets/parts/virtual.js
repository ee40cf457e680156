// A scrolling grid that has elements only for the rows in view. It is one stop
// for the Tab key; the arrow keys move a cursor within it.

import { h, patch } from '../core/dom.js';

const overscan = 8;

// Browsers cap an element's height. Past this, a pixel of scrolling covers more than one.
const maxHeight = 8_000_000;

export class VirtualGrid {
  head = h('div.row.head', { role: 'row', 'aria-rowindex': 1 });

  #window = h('div.window', { role: 'presentation' });
  #spacer = h('div.spacer', { role: 'presentation' }, this.#window);
  #scroller = h('div.scroller', { role: 'rowgroup', tabindex: -1 }, this.#spacer);
  #rows = [];
  #cells;
  #cursor = { index: 0, id: undefined }; // follows its row as others come and go
  #parked; // the scroll position, while out of the document

  // Rows have an `id`. `cells(row)` draws one, and `open(row)` answers Enter.
  constructor(label, cells, open) {
    this.#cells = cells;
    this.element = h('div.grid', { role: 'grid', 'aria-label': label, tabindex: 0 }, this.head, this.#scroller);
    this.element.addEventListener('keydown', (event) => this.#key(event, open));
    this.element.addEventListener('focus', () => this.#adoptCursor());
    this.#window.addEventListener('click', (event) => {
      const row = event.target.closest('.row');
      if (row) this.#cursor = { index: row.getAttribute('aria-rowindex') - 2, id: row.dataset.key };
    });
    this.#scroller.addEventListener('scroll', () => this.draw({ keep: true }), { passive: true });
    new ResizeObserver(() => this.draw()).observe(this.#scroller);
  }

  setRows(rows, { rewind }) {
    this.#rows = rows;
    if (rewind) {
      this.#cursor = { index: 0, id: undefined };
      this.#parked = 0;
    }
    const { index, id } = this.#cursor;
    if (id === undefined || rows[index]?.id === id) return;
    const found = rows.findIndex((row) => row.id === id);
    this.#point(found >= 0 ? found : index);
  }

  // Call before taking the element out of the document, which resets its scrolling.
  park() {
    this.#parked = this.#scroller.scrollTop;
  }

  // With `keep`, rows that have elements already are not drawn again.
  draw({ keep = false } = {}) {
    if (!this.#scroller.clientHeight) return;
    const { rowHeight, view, height, stretch } = this.#measure();
    this.#spacer.style.height = `${height}px`;
    if (this.#parked !== undefined) this.#scroller.scrollTop = this.#parked;
    this.#parked = undefined;

    const { scrollTop } = this.#scroller;
    const top = scrollTop * stretch;
    const first = Math.max(0, Math.floor(top / rowHeight) - overscan);
    const shown = this.#rows.slice(first, Math.ceil((top + view) / rowHeight) + overscan);
    this.#window.style.top = `${Math.round(scrollTop - top + first * rowHeight)}px`;
    const drawn = new Map(keep ? [...this.#window.children].map((element) => [element.dataset.key, element]) : []);
    patch(this.#window, shown.map((row, i) => drawn.get(row.id) ?? this.#row(row, first + i)));

    this.element.setAttribute('aria-rowcount', this.#rows.length + 1);
    this.element.style.setProperty('--gutter', `${this.#scroller.offsetWidth - this.#scroller.clientWidth}px`);
    const active = this.#window.querySelector('.cursor');
    if (active) this.element.setAttribute('aria-activedescendant', active.id);
    else this.element.removeAttribute('aria-activedescendant');
  }

  #row(row, index) {
    const attributes = { role: 'row', id: `row-${index}`, 'aria-rowindex': index + 2, 'data-key': row.id };
    return h(row.id === this.#cursor.id ? 'div.row.cursor' : 'div.row', attributes, this.#cells(row));
  }

  #measure() {
    const rowHeight = parseFloat(getComputedStyle(this.element).getPropertyValue('--row-height'));
    const view = this.#scroller.clientHeight;
    const whole = this.#rows.length * rowHeight;
    const height = Math.min(whole, maxHeight);
    return { rowHeight, view, height, stretch: whole > height ? (whole - view) / (height - view) : 1 };
  }

  #point(index) {
    const within = Math.max(0, Math.min(index, this.#rows.length - 1));
    this.#cursor = { index: within, id: this.#rows[within]?.id };
  }

  #adoptCursor() {
    if (this.#window.querySelector('.cursor')) return;
    const { rowHeight, stretch } = this.#measure();
    this.#point(Math.ceil((this.#scroller.scrollTop * stretch) / rowHeight));
    this.draw();
  }

  #key(event, open) {
    if (this.head.contains(event.target) || event.altKey || event.metaKey || !this.#rows.length) return;
    const { index } = this.#cursor;
    const { rowHeight, view, stretch } = this.#measure();
    const page = Math.max(1, Math.floor(view / rowHeight) - 1);
    const to = {
      ArrowDown: index + 1, ArrowUp: index - 1, PageDown: index + page, PageUp: index - page,
      Home: 0, End: Infinity, Enter: index,
    }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    this.element.focus();
    this.#point(to);
    const top = this.#cursor.index * rowHeight;
    const [least, most] = [Math.ceil((top + rowHeight - view) / stretch), Math.floor(top / stretch)];
    this.#scroller.scrollTop = Math.min(Math.max(this.#scroller.scrollTop, least), most);
    this.draw();
    if (event.key === 'Enter') open(this.#rows[this.#cursor.index]);
  }
}
