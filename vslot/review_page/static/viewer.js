// The canvas: a frame with its outlines, with zoom, pan and hit testing. Coordinates are in mask pixels.

const MAX_SCALE = 40;  // CSS pixels per mask pixel
const DRAG_THRESHOLD_PIXELS = 4, CLICK_TOLERANCE_PIXELS = 8, MARKER_RADIUS_PIXELS = 7;
const FOCUS_MARGIN_FACTOR = 3, MIN_FOCUS_SIDE_PIXELS = 100;
const MAX_CAPTION_COUNT = 100;  // with more objects in view, captions would cover the frame

function createPath(contours) {
  const path = new Path2D();
  for (const points of contours) {
    path.moveTo(points[0], points[1]);
    for (let i = 2; i < points.length; i += 2) path.lineTo(points[i], points[i + 1]);
    path.closePath();
  }
  return path;
}

export class Viewer {
  isOverlayVisible = true;
  prompts = null;  // of this frame. If it is an array, clicks and drags add prompts.
  #draggedBox = null;
  #canvas;
  #context;
  #metadata;
  #getStyle;
  #image = null;
  #objects = [];
  #zoom = 1;  // relative to the scale at which the frame fits
  #center;

  // `getStyle` returns the color, caption and selection state of an id. `onClick` receives an id or null.
  constructor(canvas, metadata, {getStyle, onClick, onPrompt, onHover}) {
    this.#canvas = canvas;
    this.#context = canvas.getContext("2d");
    this.#metadata = metadata;
    this.#getStyle = getStyle;
    this.#center = {x: metadata.width / 2, y: metadata.height / 2};
    new ResizeObserver(() => this.draw()).observe(canvas);

    let drag = null;
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      drag = {anchor: this.#toMaskPoint(event), x: event.offsetX, y: event.offsetY, hasMoved: false};
      drag.isBox = Boolean(this.prompts) && !event.shiftKey;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      onHover(this.#toMaskPoint(event));
      if (!drag) return;
      drag.hasMoved ||= Math.hypot(event.offsetX - drag.x, event.offsetY - drag.y) > DRAG_THRESHOLD_PIXELS;
      if (drag.hasMoved && drag.isBox) {
        const start = this.#toPixel(drag.anchor), end = this.#toPixel(this.#toMaskPoint(event));
        const [x, y] = [Math.min(start.x, end.x), Math.min(start.y, end.y)];
        this.#draggedBox = {x, y, width: Math.abs(end.x - start.x) + 1, height: Math.abs(end.y - start.y) + 1};
        this.draw();
      } else if (drag.hasMoved) {
        this.#moveToPointer(drag.anchor, event);
      }
    };
    canvas.onpointerup = (event) => {
      const point = this.#toMaskPoint(event), isClick = drag && !drag.hasMoved;
      if (this.#draggedBox) onPrompt(this.#draggedBox);
      else if (isClick && this.prompts) onPrompt({...this.#toPixel(point), isNegative: event.shiftKey});
      else if (isClick) onClick(this.#findObjectId(point), event);
      drag = this.#draggedBox = null;
    };
    canvas.onpointercancel = () => drag = this.#draggedBox = null;
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const anchor = this.#toMaskPoint(event);
      this.#setZoom(this.#zoom * Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)));
      this.#moveToPointer(anchor, event);
    }, {passive: false});
  }

  setFrame(image, objects) {
    this.#image = image;
    this.#objects = objects.map(({id, box, contours}) => ({id, box, path: createPath(contours)}));
  }

  hasObject(id) {
    return this.#objects.some((object) => object.id === id);
  }

  zoomBy(factor) {
    this.#setZoom(this.#zoom * factor);
    this.#setCenter(this.#center.x, this.#center.y);
  }

  fitFrame() {
    this.zoomBy(0);
  }

  // Center the objects with these ids, and optionally zoom in on them.
  focusObjects(ids, shouldZoom) {
    const boxes = this.#objects.filter(({id}) => ids.includes(id)).map(({box}) => box);
    if (!boxes.length) return;
    const [[left, right], [top, bottom]] = [0, 1].map((axis) => [
      Math.min(...boxes.map((box) => box[axis])), Math.max(...boxes.map((box) => box[axis] + box[axis + 2])),
    ]);
    const sides = [right - left, bottom - top].map((side) => Math.max(side * FOCUS_MARGIN_FACTOR, MIN_FOCUS_SIDE_PIXELS));
    if (shouldZoom) this.#setZoom(this.#computeFitScale(...sides) / this.#computeFitScale());
    this.#setCenter((left + right) / 2, (top + bottom) / 2);
  }

  draw() {
    const canvas = this.#canvas, context = this.#context, {width, height} = this.#metadata;
    const size = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    const transform = this.#getTransform(), deviceScale = new DOMMatrix().scale(devicePixelRatio);
    context.reset();
    context.setTransform(deviceScale.multiply(transform));
    context.imageSmoothingEnabled = transform.d < 4;
    context.fillStyle = "#333";
    if (this.#image) context.drawImage(this.#image, 0, 0);
    else context.fillRect(0, 0, width, height);
    if (this.isOverlayVisible) this.#drawObjects(transform, deviceScale);
    context.setTransform(deviceScale);
    for (const prompt of [...this.prompts ?? [], this.#draggedBox].filter(Boolean)) this.#drawPrompt(prompt, transform);
  }

  #drawPrompt({x, y, width, height, isNegative}, transform) {
    const context = this.#context, path = new Path2D();
    if (width) {
      const start = transform.transformPoint({x, y});
      path.rect(start.x, start.y, width * transform.a, height * transform.d);
    } else {  // a plus or a minus sign
      const center = transform.transformPoint({x: x + 0.5, y: y + 0.5});
      path.rect(center.x - MARKER_RADIUS_PIXELS, center.y, 2 * MARKER_RADIUS_PIXELS, 0);
      if (!isNegative) path.rect(center.x, center.y - MARKER_RADIUS_PIXELS, 0, 2 * MARKER_RADIUS_PIXELS);
    }
    context.lineJoin = "round";
    for (const [color, lineWidth] of [["black", 5], [isNegative ? "#ff5c5c" : "#5cff7a", 3]]) {
      Object.assign(context, {strokeStyle: color, lineWidth}).stroke(path);
    }
  }

  #drawObjects(transform, deviceScale) {
    const canvas = this.#canvas, context = this.#context;
    const visible = this.#objects.map((object) => {
      const [left, top, boxWidth, boxHeight] = object.box;
      const start = transform.transformPoint({x: left, y: top});
      const end = transform.transformPoint({x: left + boxWidth, y: top + boxHeight});
      return {...object, ...this.#getStyle(object.id), start, end};
    }).filter(({start, end}) => end.x > 0 && end.y > 0 && start.x < canvas.clientWidth && start.y < canvas.clientHeight);
    visible.sort((a, b) => a.isSelected - b.isSelected);
    for (const {path, color, isSelected} of visible) {
      context.fillStyle = `${color}50`;
      context.fill(path, "evenodd");
      context.strokeStyle = isSelected ? "white" : color;
      context.lineWidth = (isSelected ? 2.5 : 1) / transform.d;
      context.stroke(path);
    }
    context.setTransform(deviceScale);
    context.font = "bold 12px system-ui, sans-serif";
    for (const {caption, color, isSelected, start, end} of visible) {
      if (visible.length > MAX_CAPTION_COUNT && !isSelected) continue;
      const textWidth = context.measureText(caption).width;
      const x = Math.max((start.x + end.x - textWidth) / 2, 3), y = Math.max(start.y - 7, 12);
      context.fillStyle = isSelected ? "white" : color;
      context.fillRect(x - 3, y - 12, textWidth + 6, 16);
      context.fillStyle = "black";
      context.fillText(caption, x, y);
    }
  }

  #computeFitScale(width = this.#metadata.width, height = this.#metadata.height) {
    return Math.min(this.#canvas.clientWidth / (width * this.#metadata.pixelAspect), this.#canvas.clientHeight / height);
  }

  // From mask pixels to CSS pixels.
  #getTransform() {
    const scale = this.#zoom * this.#computeFitScale();
    return new DOMMatrix()
      .translate(this.#canvas.clientWidth / 2, this.#canvas.clientHeight / 2)
      .scale(scale * this.#metadata.pixelAspect, scale)
      .translate(-this.#center.x, -this.#center.y);
  }

  #toMaskPoint({offsetX, offsetY}) {
    return this.#getTransform().inverse().transformPoint({x: offsetX, y: offsetY});
  }

  // The nearest pixel of the frame.
  #toPixel({x, y}) {
    const clamp = (value, side) => Math.min(Math.max(Math.floor(value), 0), side - 1);
    return {x: clamp(x, this.#metadata.width), y: clamp(y, this.#metadata.height)};
  }

  #setZoom(zoom) {
    this.#zoom = Math.max(Math.min(zoom, MAX_SCALE / this.#computeFitScale()), 1);
  }

  // The view stays inside the frame, and is centered along an axis on which the frame fits.
  #setCenter(x, y) {
    const {a, d} = this.#getTransform(), {width, height} = this.#metadata;
    const clamp = (value, viewSide, side) => {
      const margin = Math.min(viewSide, side) / 2;
      return Math.min(Math.max(value, margin), side - margin);
    };
    this.#center = {x: clamp(x, this.#canvas.clientWidth / a, width), y: clamp(y, this.#canvas.clientHeight / d, height)};
    this.draw();
  }

  #moveToPointer(anchor, event) {
    const point = this.#toMaskPoint(event);
    this.#setCenter(this.#center.x + anchor.x - point.x, this.#center.y + anchor.y - point.y);
  }

  // A click just beside an object also counts, since an object may be a few pixels wide.
  #findObjectId({x, y}) {
    const context = this.#context;
    context.resetTransform();
    context.lineWidth = 2 * CLICK_TOLERANCE_PIXELS / this.#getTransform().d;
    const object = this.#objects.find(({path}) => context.isPointInPath(path, x, y, "evenodd"))
      ?? this.#objects.find(({path}) => context.isPointInStroke(path, x, y));
    return object?.id ?? null;
  }
}
