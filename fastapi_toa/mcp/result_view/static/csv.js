// Reads CSV, as `values/table.py` does. The server has found the delimiter, the title lines and the columns' names.

const unquoted = (cell) => /^ *"(.*)" *$/s.exec(cell)?.[1].replaceAll('""', '"') ?? cell.trim();

function csvLines(text, delimiter) {
  const cell = new RegExp(`((?: *"(?:[^"]|"")*")?[^${delimiter}\\r\\n]*)(${delimiter}|[\\r\\n]+|$)`, "g");
  const lines = [[]];
  for (const [, content, ending] of text.matchAll(cell)) {
    lines.at(-1).push(unquoted(content));
    if (ending !== delimiter) lines.push([]);
  }
  return lines;
}

// Returns the text above the table, and the rows as objects.
export function readCsv(text, { delimiter, title_length: titleLength }, fields) {
  const characters = [...text];
  const [, ...lines] = csvLines(
    characters
      .slice(titleLength)
      .join("")
      .replace(/^\ufeff/, ""),
    delimiter,
  );
  const keyAt = (index) => fields[index]?.key ?? `column_${index + 1}`;
  const rows = lines
    .filter((cells) => cells.some(Boolean))
    .map((cells) => Object.fromEntries(cells.map((cell, index) => [keyAt(index), cell])));
  const titles = csvLines(characters.slice(0, titleLength).join(""), delimiter).map(([first]) => first);
  return { titles: titles.filter((title) => title && !title.includes("sep=")), rows };
}
