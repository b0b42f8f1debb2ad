// Puts {"$file": ID} into a JSON text that a person is writing, and takes it out. The text is edited and never
// rewritten, so its layout and its long numbers stay, and it need not be valid yet. An edit is [start, end, text].
const REFERENCE = String.raw`\{\s*"\$file"\s*:\s*"(lwf_\w+)"\s*\}`;
const KEY = String.raw`"(?:[^"\\\n]|\\.)*"\s*:\s*`;

export const idsIn = (text) => [...text.matchAll(new RegExp(REFERENCE, "g"))].map(([, id]) => id);

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

const referenceTo = (id) => `{"$file": "${id}"}`;

// For a caret that is where a value belongs: after a colon, in a list, or in a pair of empty quotes.
export function atCaret(text, caret, id) {
  const reference = referenceTo(id);
  const edits = [reference, `, ${reference}`].map((inserted) => [caret, caret, inserted]);
  if (text.slice(caret - 1, caret + 1) === '""') edits.push([caret - 1, caret + 1, reference]);
  const fitting = edits.find(([start, end, inserted]) => isJson(text.slice(0, start) + inserted + text.slice(end)));
  const awaitsValue = !isJson(text) && /"\s*:\s*\[?\s*$/.test(text.slice(0, caret)) && /^\s*([,}\]]|$)/.test(text.slice(caret));
  return text.trim() ? (fitting ?? (awaitsValue ? edits[0] : null)) : null;
}

// Under a new key, which is named after the kind of file.
export function atEnd(text, id, type) {
  const kind = type.match(/^(image|video|audio)\//)?.[1] ?? "file";
  let key = kind;
  for (let count = 2; new RegExp(String.raw`"${key}"\s*:`).test(text); count++) key = `${kind}_${count}`;
  const entry = `"${key}": ${referenceTo(id)}`;
  const whole = text.trim();
  if (!whole || /^\{\s*\}$/.test(whole)) return [0, text.length, `{\n  ${entry}\n}`];
  if (/^[{[]/.test(whole) && isJson(text)) {
    const end = text.trimEnd().slice(0, -1).trimEnd().length;
    const comma = /^\[\s*\]$/.test(whole) ? "" : `,${text.match(/\n[ \t]*/)?.[0] ?? " "}`;
    return [end, end, comma + (whole.startsWith("{") ? entry : referenceTo(id))];
  }
  const inside = text.indexOf("{") + 1;
  return whole.startsWith("{") ? [inside, inside, `${entry}, `] : [text.length, text.length, `\n${referenceTo(id)}`];
}

// The first mention of the file, with its key and one comma.
export function removal(text, id) {
  const entries = text.matchAll(new RegExp(`(?:${KEY})?${REFERENCE}`, "g"));
  const found = [...entries].find((match) => match[1] === id);
  if (!found) return null;
  const [start, end] = [found.index, found.index + found[0].length];
  const [after, before] = [text.slice(end).match(/^\s*,\s*/), text.slice(0, start).match(/,\s*$/)];
  return after ? [start, end + after[0].length, ""] : [before?.index ?? start, end, ""];
}
