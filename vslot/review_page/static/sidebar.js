// The lists of review events, tracks and saved edits.

import {createElement, VirtualList} from "./list.js";

const REASON_TEXTS = {
  touch: "touch", part: "come apart", jump: "sudden move", appear: "appears", vanish: "vanishes", return: "comes back",
};

export class Sidebar {
  #editor;
  #events;
  #tracks;
  #edits;

  constructor(editor, {onEventClick, onTrackClick}) {
    this.#editor = editor;
    this.#events = new VirtualList(document.getElementById("events"), (event) => createElement(
      "div", {className: event.key === editor.eventKey ? "selected" : ""},
      createElement("input", {type: "checkbox", checked: editor.checkedEvents.has(event.key), ariaLabel: "Checked"}),
      ...event.ids.map((id) => this.#createIdElement(id)),
      REASON_TEXTS[event.reason] ?? event.reason,
      createElement("span", {className: "muted"}, `frame ${event.frame}`),
    ), onEventClick);
    this.#tracks = new VirtualList(document.getElementById("tracks"), (track) => createElement(
      "div", {className: editor.selectedIds.includes(track.id) ? "selected" : ""},
      this.#createIdElement(track.id),
      createElement("bdi", {}, track.label ?? ""),
      createElement("span", {className: "muted"}, `${track.first} to ${track.last}`),
    ), onTrackClick);
    this.#edits = new VirtualList(document.getElementById("edits"), (text, index) => createElement(
      "div", {title: text}, createElement("bdi", {dir: "ltr"}, `${index + 1}. ${text}`),
    ));
  }

  render() {
    const {state: {events, tracks, edits}, checkedEvents} = this.#editor;
    const checkedCount = events.filter(({key}) => checkedEvents.has(key)).length;
    document.getElementById("event-count").textContent = `${checkedCount} of ${events.length} checked`;
    document.getElementById("track-count").textContent = tracks.length;
    document.getElementById("edit-count").textContent = edits.length;
    this.#events.setItems(events);
    this.#tracks.setItems(tracks);
    this.#edits.setItems(edits);
    this.#edits.scrollToIndex(edits.length - 1);
  }

  scrollToEvent(event) {
    this.#events.scrollToIndex(this.#editor.state.events.indexOf(event));
  }

  scrollToTrack(id) {
    this.#tracks.scrollToIndex(this.#editor.state.tracks.findIndex((track) => track.id === id));
  }

  #createIdElement(id) {
    const element = createElement("b", {className: "track-id"}, String(id));
    element.style.borderColor = this.#editor.getColor(id);
    return element;
  }
}
