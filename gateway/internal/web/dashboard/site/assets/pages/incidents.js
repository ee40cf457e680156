// Incidents, open and past.

import { apiURL } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { Resource } from '../core/resource.js';
import { choices, loaded, note, pager, pageTitle } from '../parts/bits.js';
import { LabelPicker, refined, selectorChips } from '../parts/filters.js';
import { byUrgency, IncidentList } from '../parts/incidents.js';

const pageSize = 50;
const states = [
  ['Open', 'unresolved', 'No open incident.'],
  ['Past', 'resolved', 'No past incident.'],
  ['All', 'all', 'No incident.'],
];

export class IncidentsPage {
  title = 'Incidents';

  #incidents;
  #labels;
  #list;
  #states = h('div');
  #chips = h('div.chips');
  #body = h('div.card');

  constructor(gateway) {
    this.#incidents = new Resource(gateway);
    this.#labels = new LabelPicker(gateway);
    this.#list = new IncidentList(gateway, this.#body);
    this.element = h('div.page.narrow', pageTitle('Incidents', this.#labels.element, this.#states), this.#chips, this.#body);
  }

  leave() {
    this.#list.release();
  }

  render(params) {
    const { match, label, before } = params;
    const [, state, nothing] = states.find(([, key]) => key === params.state) ?? states[0];
    const url = apiURL('incidents', { state: state !== 'all' && state, match, label, before, limit: pageSize });
    this.#incidents.want(url, state === 'resolved' ? 10_000 : 2000);
    if (this.#incidents.outdated) this.#list.release();
    const draw = ({ incidents, next }) => [
      this.#list.draw(state === 'unresolved' ? incidents.toSorted(byUrgency) : incidents) || note(nothing),
      (next || before) && pager('', ['Newest', before && refined({})], ['Older', next && refined({ before: next })]),
    ];
    this.#labels.render();
    patch(
      this.#states,
      choices(
        'State',
        states.map(([text, key]) => [text, refined({ state: key }), key === state]),
      ),
    );
    patch(this.#chips, selectorChips(params));
    patch(this.#body, loaded(this.#incidents, 'the incidents', draw));
  }
}
