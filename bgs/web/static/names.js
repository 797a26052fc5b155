// Short forms of cameras' names that still tell them apart.

const LONGEST = 22;

/** Long names keep their first and last words, and each word at which they part from another name. */
export function shortNames(names) {
  const split = names.map((name) => name.match(/\p{L}{1,10}|\p{N}{1,10}|./gsu) ?? []);
  const followers = new Map(); // the words that follow each beginning of a name
  const beginning = (words, index) => words.slice(0, index).join("");
  for (const words of split) {
    for (let index = 0; index <= words.length; index++) {
      const key = beginning(words, index);
      followers.set(key, (followers.get(key) ?? new Set()).add(words[index]));
    }
  }
  return split.map((words, row) => {
    if (names[row].length <= LONGEST) return names[row];
    const kept = (index) => !index || index === words.length - 1 || followers.get(beginning(words, index)).size > 1;
    return words.map((word, index) => (kept(index) ? word : kept(index - 1) ? (kept(index + 1) ? word : "…") : "")).join("");
  });
}
