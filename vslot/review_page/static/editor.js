// The page's model of one clip: the current frame, the selection, and the state that the server has saved.

import {CONFLICT_STATUS, getImage, getJson, postJson} from "./requests.js";

export class Editor extends EventTarget {
  position = 0;  // in metadata.frameIndices
  frame = null;  // {image, objects, time, revision}
  selectedIds = [];  // in the order of selection
  eventKey = null;
  isSourceOpen = false;
  #url;
  #prefetched = null;  // {position, request}
  #tracksById;

  // Dispatches "frame" when the frame changes, and "state" when the lists or the selection change.
  constructor(url, metadata, state) {
    super();
    this.#url = url;
    this.metadata = metadata;
    this.#setState(state);
  }

  get frameIndex() {
    return this.metadata.frameIndices[this.position];
  }

  get event() {
    return this.state.events.find(({key}) => key === this.eventKey);
  }

  getColor(id) {
    return this.metadata.palette[(id - 1) % this.metadata.palette.length];
  }

  getCaption(id) {
    return [id, this.#tracksById.get(id)?.label].filter(Boolean).join(" ");
  }

  // Return the position of the first frame at or after `frameIndex`, or the last position.
  findPosition(frameIndex) {
    const {frameIndices} = this.metadata, position = frameIndices.findIndex((index) => index >= frameIndex);
    return position < 0 ? frameIndices.length - 1 : position;
  }

  selectTracks(ids) {
    this.selectedIds = ids;
    this.dispatchEvent(new Event("state"));
  }

  async showFrame(requestedPosition = this.position) {
    const count = this.metadata.frameIndices.length, position = Math.min(Math.max(requestedPosition, 0), count - 1);
    const request = this.#prefetched?.position === position ? this.#prefetched.request : this.#fetchFrame(position);
    this.#prefetched = null;
    const frame = await request;
    if (frame.revision !== this.state.revision) {
      this.#setExternalState(await getJson(`${this.#url}/state`));
      return this.showFrame(position);
    }
    const nextPosition = position + (position < this.position ? -1 : 1);
    this.position = position;
    this.frame = frame;
    this.dispatchEvent(new Event("frame"));
    if (nextPosition >= 0 && nextPosition < count) {
      this.#prefetched = {position: nextPosition, request: this.#fetchFrame(nextPosition)};
      this.#prefetched.request.catch(() => {});  // reported if the frame is shown
    }
  }

  async reloadState() {
    await this.#showExternalState(await getJson(`${this.#url}/state`));
  }

  // `route` is "edit" or "undo". The server rejects the request if it has edits that this page has not shown.
  async saveChange(route, fields) {
    try {
      this.#setState(await postJson(`${this.#url}/${route}`, {...fields, revision: this.frame.revision}));
    } catch (error) {
      if (error.status === CONFLICT_STATUS) await this.reloadState();
      throw new Error(`Not saved: ${error.message}`);
    }
    await this.showFrame();
  }

  async setEventChecked(key, isChecked) {
    await this.#showExternalState(await postJson(`${this.#url}/check`, {key, isChecked}));
  }

  async #fetchFrame(position) {
    const [outlines, image] = await Promise.all([
      getJson(`${this.#url}/outlines/${position}`),
      this.isSourceOpen ? getImage(`${this.#url}/images/${position}`) : null,
    ]);
    return {...outlines, image};
  }

  async #showExternalState(state) {
    this.#setExternalState(state);
    if (state.revision !== this.frame?.revision) await this.showFrame();
  }

  #setExternalState(state) {
    if (state.revision !== this.state.revision) this.selectedIds = [];  // the ids may now mean other objects
    this.#setState(state);
  }

  #setState(state) {
    this.state = state;
    this.checkedEvents = new Set(state.checkedEvents);
    this.#tracksById = new Map(state.tracks.map((track) => [track.id, track]));
    this.selectTracks(this.selectedIds.filter((id) => this.#tracksById.has(id)));
  }
}
