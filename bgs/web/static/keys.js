// The keys that work anywhere on the page but in a field.

const FIELDS = "select, input:not([type=range], [type=checkbox])";
const PRESSED_BY_SPACE = "summary, [type=checkbox], button:not(.event)";
const REPEAT_MS = 120; // each row enters the address, and browsers limit how often that may change

export function listenToKeys(results, player) {
  let stepped = 0;
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    const taken = target.matches(FIELDS) || (key === " " && target.matches(PRESSED_BY_SPACE));
    if (taken || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!results.section.offsetParent || results.kind === "counts") return;
    const frames = event.shiftKey ? 10 : 1;
    const columns = results.list.focused ? results.list.columns : 1;
    const step = (rows) => {
      if (event.repeat && event.timeStamp < stepped + REPEAT_MS) return;
      stepped = event.timeStamp;
      results.step(rows);
    };
    const sideways = (way) => (columns > 1 && !event.shiftKey ? step(way) : player.step(way * frames));
    const play = () => {
      if (target.row && target.row.key !== results.chosen?.key) results.list.choose(target.row);
      player.togglePlay();
    };
    const action = {
      ArrowLeft: () => sideways(-1),
      ArrowRight: () => sideways(1),
      ArrowUp: () => step(-columns),
      ArrowDown: () => step(columns),
      " ": play,
      m: () => player.masked.click(),
      g: () => results.part(".layout").click(),
    }[key.length === 1 ? key.toLowerCase() : key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
