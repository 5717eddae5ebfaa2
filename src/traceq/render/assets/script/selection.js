// The marked steps of one view. A finding, a row, a chart or the search sets them, and every chart and table follows.
class Selection {
  steps = new Set();
  label = null; // what marked them; null when nothing is marked
  owner = null; // the row or cell that did
  isSearch = false; // then tables leave out their other rows
  #listeners = [];

  watch(listener) {
    this.#listeners.push(listener);
  }

  set(steps, label, { owner = null, isSearch = false } = {}) {
    Object.assign(this, { steps: new Set(steps), label, owner, isSearch });
    for (const listener of this.#listeners) listener();
  }

  clear() {
    this.set([], null);
  }

  // Picking the same thing again lets go of it.
  toggle(steps, label, owner) {
    if (this.owner === owner) this.clear();
    else this.set(steps, label, { owner });
  }

  holdsAny(steps) {
    return steps.some((step) => this.steps.has(step));
  }

  fades(steps) {
    return this.label !== null && !this.holdsAny(steps);
  }
}
