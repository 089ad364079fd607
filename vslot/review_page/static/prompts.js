// Collects points and boxes, and follows the background job that turns them into an edit.

import {CONFLICT_STATUS, getJson, postJson} from "./requests.js";
import {enqueueTask, showStatus} from "./tasks.js";

const POLL_INTERVAL_MILLISECONDS = 250;

const getElement = (id) => document.getElementById(id);

export class Prompter {
  draft = null;  // {id, revision, prompts}; the id is null for a new object
  isJobRunning = false;
  #url;
  #editor;
  #onChange;

  constructor(url, editor, onChange) {
    this.#url = url;
    this.#editor = editor;
    this.#onChange = onChange;
  }

  get isActive() {
    return Boolean(this.draft) || this.isJobRunning;
  }

  startDraft() {
    this.draft = {id: this.#editor.selectedIds[0] ?? null, revision: this.#editor.frame.revision, prompts: []};
    this.#onChange();
  }

  // `prompt` is {x, y, isNegative} or {x, y, width, height}.
  addPrompt(prompt) {
    this.draft.prompts.push({frame: this.#editor.frameIndex, ...prompt});
    this.#onChange();
  }

  removeLastPrompt() {
    this.draft.prompts.pop();
    this.#onChange();
  }

  async cancel() {
    if (this.isJobRunning) await postJson(`${this.#url}/cancel`, {});
    else this.draft = null;
    this.#onChange();
  }

  async applyDraft() {
    const seconds = getElement("extent").value;
    try {
      await postJson(`${this.#url}/prompts`, {...this.draft, seconds: seconds ? Number(seconds) : null});
    } catch (error) {
      if (error.status === CONFLICT_STATUS) {  // the draft's id may now mean another object
        this.draft = null;
        await this.#editor.reloadState();
      }
      throw new Error(`Not saved: ${error.message}`);
    }
    await this.followJob();
  }

  // Returns after the first poll. The job may have been started before a reload, or in another tab.
  async followJob() {
    const {state, fraction, error} = await getJson(`${this.#url}/job`).catch(
      ({message}) => ({state: "failed", error: message}),
    );
    const wasRunning = this.isJobRunning || Boolean(this.draft);
    this.isJobRunning = state === "running";
    if (this.isJobRunning) {
      if (fraction) getElement("progress").value = fraction;
      else getElement("progress").removeAttribute("value");  // indeterminate, while the networks load
      setTimeout(() => enqueueTask(() => this.followJob()), POLL_INTERVAL_MILLISECONDS);
    } else if (wasRunning && state === "done") {
      const id = this.draft?.id;
      this.draft = null;
      await this.#editor.reloadState();
      this.#editor.selectTracks([id ?? this.#editor.state.tracks.at(-1).id]);
      showStatus(`Saved: ${this.#editor.state.edits.at(-1)}`);
    } else if (wasRunning) {  // the draft stays, so that it can be changed
      showStatus(state === "failed" ? `Not saved: ${error}` : "Canceled. Nothing was saved.", state === "failed");
    }
    this.#onChange();
  }

  // Return the prompts to draw on the current frame, or null if the pointer should not add any.
  getFramePrompts() {
    if (!this.draft || this.isJobRunning) return null;
    return this.draft.prompts.filter(({frame}) => frame === this.#editor.frameIndex);
  }

  render() {
    const {draft, isJobRunning} = this, ids = this.#editor.selectedIds;
    getElement("edit-tools").hidden = this.isActive;
    getElement("prompt-tools").hidden = !this.isActive;
    getElement("prompt").disabled = this.isActive || ids.length > 1;
    document.querySelector("#prompt span").textContent = ids.length ? "Correct outline" : "Add object";
    getElement("progress").hidden = !isJobRunning;
    getElement("extent").disabled = isJobRunning;
    getElement("remove-prompt").disabled = isJobRunning || !draft?.prompts.length;
    getElement("apply").disabled = isJobRunning || !draft?.prompts.some(({isNegative}) => !isNegative);
    if (isJobRunning) {
      getElement("selection").textContent = "Applying the prompts. You can step through the clip meanwhile.";
    } else if (draft) {
      getElement("selection").textContent = `${draft.id ? `Track ${draft.id}` : "New object"}: click on it, ` +
        "or drag a box around it. Shift-click what does not belong to it. Shift-drag pans.";
    }
  }
}
