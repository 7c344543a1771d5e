// Zooms and pans an SVG by its view box, so that outlines stay on their lesions.
"use strict";

const MOST_ZOOM = 24;

class Zoom {
  constructor(svg) {
    this.svg = svg;
    const { x, y, width, height } = svg.viewBox.baseVal;
    this.whole = { x, y, width, height };
    this.fit();

    svg.addEventListener("wheel", (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.by(Math.exp(-pixels / 400), this.pointOf(event));
    });
    svg.addEventListener("dblclick", (event) =>
      this.factor > 1 ? this.fit() : this.show(this.pointOf(event), 4),
    );
    svg.addEventListener("pointerdown", (event) => {
      this.grabbed = this.pointOf(event);
      svg.setPointerCapture(event.pointerId);
    });
    svg.addEventListener("pointermove", (event) => {
      if (!svg.hasPointerCapture(event.pointerId)) return;
      const [now, { center, grabbed }] = [this.pointOf(event), this];
      this.show({ x: center.x + grabbed.x - now.x, y: center.y + grabbed.y - now.y }, this.factor);
    });
  }

  fit() {
    const { x, y, width, height } = this.whole;
    this.show({ x: x + width / 2, y: y + height / 2 }, 1);
  }

  // The point `fixed` stays where it is on the screen.
  by(step, fixed = this.center) {
    const factor = Math.min(this.factor * step, MOST_ZOOM);
    if (factor <= 1) return this.fit();
    const toward = (axis) => fixed[axis] + ((this.center[axis] - fixed[axis]) * this.factor) / factor;
    this.show({ x: toward("x"), y: toward("y") }, factor);
  }

  show(center, factor) {
    const { x, y, width, height } = this.whole;
    const within = (value, start, length) => Math.min(Math.max(value, start), start + length);
    this.center = { x: within(center.x, x, width), y: within(center.y, y, height) };
    this.factor = factor;
    const [across, down] = [width / factor, height / factor];
    const box = [this.center.x - across / 2, this.center.y - down / 2, across, down];
    this.svg.setAttribute("viewBox", box.join(" "));
  }

  pointOf(event) {
    const onScreen = new DOMPoint(event.clientX, event.clientY);
    return onScreen.matrixTransform(this.svg.getScreenCTM().inverse());
  }
}
