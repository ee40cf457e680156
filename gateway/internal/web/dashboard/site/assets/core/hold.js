// Tells whether someone is using a list, so that its rows can hold still meanwhile.

// A pointer that was left over a list on a wall display must not hold it for good.
const pointerHold = 60_000;
const touchHold = 10_000;

export class Hold {
  #until = 0;

  // Only what fits the selector counts, so a list's search field holds nothing.
  constructor(element, selector) {
    const note = (event) => {
      const length = event.pointerType === 'touch' ? touchHold : pointerHold;
      this.#until = event.target.closest(selector) ? performance.now() + length : 0;
    };
    for (const type of ['pointermove', 'pointerdown', 'keyup']) element.addEventListener(type, note);
    element.addEventListener('pointerleave', (event) => {
      if (event.pointerType !== 'touch') this.release();
    });
  }

  get active() {
    return performance.now() < this.#until;
  }

  release() {
    this.#until = 0;
  }
}
