// What the player shows, in words, and for a lasting change the place before and after.

import { refine } from "./address.js";
import { SECOND, duration } from "./clock.js";
import { element } from "./dom.js";
import { beforeAndAfter, thumbnail } from "./list.js";

const ENDINGS = { left: "left the picture", stopped: "stopped in the picture", lost: "was lost", "footage ended": "the footage ended" };

export class Subject {
  words = document.querySelector("#player .subject");
  pair = document.querySelector("#player .pair");

  show(job, camera, row) {
    const name = camera ? element("b", {}, camera.name) : "Choose an event, or click the timeline.";
    this.words.replaceChildren(name, ...(row ? facts(row, camera) : []).filter(Boolean).flatMap((fact) => [" · ", fact]));
    const figure = ([time, backwards], index) => {
      const place = element("span", { className: "thumbnail" });
      thumbnail({ job, camera: camera.id, time, backwards, box: row.box, size: "large" }).then((image) => place.append(image));
      const caption = `${index ? "After" : "Before"}, ${camera.clock.time(time)}`;
      return element("figure", {}, place, element("figcaption", { className: "faint" }, caption));
    };
    this.pair.replaceChildren(...(row?.change ? beforeAndAfter(row, camera).map(figure) : []));
  }
}

function facts(row, camera) {
  if (row.change) {
    const onclick = () => refine({ show: null, id: row.event });
    const event = row.event && element("button", { className: "link", onclick }, "Show its event");
    return [`something ${row.change} at ${camera.clock.time(row.time)}`, event ?? "no event was seen"];
  }
  const length = duration((row.end - row.start) / SECOND);
  if (row.cause) return [`set aside as ${row.cause}`, length];
  const kind = row.kind && ` (${row.kind}, ${Math.round(100 * row.confidence)}%)`;
  return [row.label && row.label + (kind ?? ""), length, ENDINGS[row.ended] ?? row.ended, row.id];
}
