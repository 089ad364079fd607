// Requests to the server. URLs are relative, so they include the token.

export const CONFLICT_STATUS = 409;

class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function sendRequest(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new RequestError("vslot review does not respond; if it has stopped, start it again and open its new URL");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({error: response.statusText}));
  throw new RequestError(body.error, response.status);
}

export async function getJson(url) {
  return (await sendRequest(url)).json();
}

export async function postJson(url, body) {
  const headers = {"Content-Type": "application/json"};
  return (await sendRequest(url, {method: "POST", headers, body: JSON.stringify(body)})).json();
}

const CACHED_IMAGE_COUNT = 4;
const images = new Map();  // promises by URL, oldest first

export function getImage(url) {
  if (!images.has(url)) {
    const image = sendRequest(url).then((response) => response.blob()).then((blob) => createImageBitmap(blob));
    image.catch(() => images.delete(url));
    images.set(url, image);
    if (images.size > CACHED_IMAGE_COUNT) images.delete(images.keys().next().value);
  }
  return images.get(url);
}
