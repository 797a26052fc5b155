// Mouse, fingers and keys on a timeline's plot.

const CLICK_PIXELS = 4;
const TAP_PIXELS = 12;
const KEYS = {
  "+": (timeline) => timeline.zoom(1 / 3, 0.5),
  "=": (timeline) => timeline.zoom(1 / 3, 0.5),
  "-": (timeline) => timeline.zoom(3, 0.5),
  ArrowLeft: (timeline) => timeline.shift(-0.25),
  ArrowRight: (timeline) => timeline.shift(0.25),
  Enter: (timeline) => timeline.showMiddle(),
};

export function listen(timeline) {
  const { plot } = timeline;
  const brush = timeline.part(".brush");
  const fingers = new Map(); // for each pointer that is down, where it began and where it is
  let began = null; // the period then, and whether the drag moves it rather than marks part of it

  const across = (event) => timeline.across(event);
  const moved = ([down, now]) => Math.abs(now.clientX - down.clientX) > (down.pointerType === "mouse" ? CLICK_PIXELS : TAP_PIXELS);

  /** The times that were under the fingers stay under them. */
  function follow() {
    const [[a, a2], [b, b2] = []] = [...fingers.values()].map((events) => events.map(across));
    const [start, stop] = began.period;
    const span = (stop - start) * (b === undefined ? 1 : Math.max(0.01, Math.abs(b - a)) / Math.max(0.01, Math.abs(b2 - a2)));
    const from = start + ((a + (b ?? a)) / 2) * (stop - start) - ((a2 + (b2 ?? a2)) / 2) * span;
    timeline.moveTo(from, from + span);
  }

  plot.onpointerdown = (event) => {
    if (event.button) return;
    plot.setPointerCapture(event.pointerId);
    for (const [id, [, now]] of fingers.set(event.pointerId, [event, event])) fingers.set(id, [now, now]);
    began = { period: timeline.period, moves: event.shiftKey || fingers.size > 1 };
    brush.hidden = true;
  };
  plot.onpointermove = (event) => {
    timeline.explain(event);
    const finger = fingers.get(event.pointerId);
    if (!finger) return;
    finger[1] = event;
    if (began.moves) return follow();
    const [left, right] = finger.map(across).sort((a, b) => a - b);
    brush.hidden = !moved(finger);
    Object.assign(brush.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
  };
  plot.onpointerup = plot.onpointercancel = (event) => {
    const [down] = fingers.get(event.pointerId) ?? [];
    fingers.clear();
    brush.hidden = true;
    if (!down || began.moves || event.type === "pointercancel") return;
    if (!moved([down, event])) return timeline.click(event);
    timeline.moveTo(...[down, event].map((end) => timeline.timeAt(across(end))).sort((a, b) => a - b));
  };
  plot.onpointerleave = (event) => event.pointerType === "mouse" && timeline.explain(null);
  plot.onkeydown = (event) => {
    if (!Object.hasOwn(KEYS, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key](timeline);
  };
  const wheel = (event) => {
    if (event.ctrlKey || event.metaKey) {
      timeline.zoom(Math.exp(Math.max(-50, Math.min(50, event.deltaY)) / 100), across(event));
    } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      timeline.shift((event.deltaX || event.deltaY) / timeline.width);
    } else {
      return; // plain scrolling is the list's
    }
    event.preventDefault();
  };
  plot.addEventListener("wheel", wheel, { passive: false });
}
