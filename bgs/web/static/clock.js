// Times are microseconds: since 1970, or from the first frame where footage has no date.

export const SECOND = 1e6;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
const TICK_STEPS = [
  ...[0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30].map((n) => n * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14, 28, 91, 364, 3640].map((n) => n * DAY),
];
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

const two = (value) => String(Math.floor(value)).padStart(2, "0");

function hoursMinutesSeconds(time) {
  return `${Math.floor(time / HOUR)}:${two((time / MINUTE) % 60)}:${two((time / SECOND) % 60)}`;
}

export function duration(seconds) {
  return seconds < 59.95 ? `${seconds.toFixed(1)} s` : hoursMinutesSeconds(Math.round(seconds) * SECOND);
}

/** Shows times in the footage's zone; with no zone, as offsets. */
export class Clock {
  constructor(zone) {
    this.zone = zone;
    try {
      this.offsets = zone && new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" });
    } catch {
      this.zone = "UTC"; // this browser does not know the zone
    }
  }

  #offset(time) {
    const [, sign, hours, minutes] = this.offsets?.format(time / 1000).match(/GMT([+-])(\d+):(\d+)/) ?? [];
    return sign ? (sign === "-" ? -1 : 1) * (hours * HOUR + minutes * MINUTE) : 0;
  }

  #wall(time) {
    return new Date(Math.floor((time + this.#offset(time)) / 1000));
  }

  date(time, withYear = true) {
    if (!this.zone) return "";
    const wall = this.#wall(time);
    return `${wall.getUTCDate()} ${MONTHS[wall.getUTCMonth()]}${withYear ? ` ${wall.getUTCFullYear()}` : ""}`;
  }

  time(time, decimals = 0) {
    const wall = this.#wall(time).toISOString();
    const whole = this.zone ? wall.slice(11, 19) : hoursMinutesSeconds(time);
    return decimals ? whole + wall.slice(19, 20 + decimals) : whole;
  }

  full(time, decimals = 0) {
    return `${this.date(time)} ${this.time(time, decimals)}`.trim();
  }

  /** As one would type it. */
  typed(time) {
    return this.zone ? `${this.#wall(time).toISOString().slice(0, 10)} ${this.time(time)}` : this.time(time);
  }

  period(start, stop) {
    const end = this.date(start) === this.date(stop) ? this.time(stop) : this.full(stop);
    return `${this.full(start)} – ${end} ${this.zone ?? "from the first frame"}`;
  }

  /** At most `most` round times in the period, with their labels. */
  ticks(start, stop, most) {
    const step = TICK_STEPS.find((size) => (stop - start) / size <= most) ?? stop - start;
    const offset = this.#offset(start);
    const ticks = [];
    for (let wall = Math.ceil((start + offset) / step) * step; wall - offset <= stop; wall += step) {
      const time = step > HOUR ? wall - this.#offset(wall - offset) : wall - offset;
      let label = this.time(time, step < SECOND ? 1 : 0);
      if (this.zone && step >= MINUTE) label = label === "00:00:00" ? this.date(time, false) : label.slice(0, 5);
      ticks.push({ time, label });
    }
    return ticks;
  }
}
