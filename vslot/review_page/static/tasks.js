// User actions run one at a time and in order, so an edit applies to the frame and ids that precede it.

let lastTask = Promise.resolve(), pendingCount = 0;

export function showStatus(text, isError = false) {
  const element = document.getElementById("status");
  element.textContent = text;
  element.classList.toggle("error", isError);
}

export function isBusy() {
  return pendingCount > 0;
}

// Resolves to whether `task` succeeded.
export function enqueueTask(task) {
  pendingCount += 1;
  document.body.ariaBusy = "true";
  lastTask = lastTask.then(task).then(() => true, (error) => {
    showStatus(error.message, true);
    return false;
  }).finally(() => document.body.ariaBusy = String(--pendingCount > 0));
  return lastTask;
}
