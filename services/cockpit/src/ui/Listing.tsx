import type { Tone } from "./index";

const DIFF_TONES: Record<string, Tone> = { "+": "blue", "-": "red", "@": "grey" };

/** Text as it is, in a box that scrolls. */
export function Listing({ label, text, as }: { label: string; text: string; as?: "diff" | "prose" }) {
  const toned = (line: string, index: number) => (
    <span key={index} data-tone={/^(\+\+\+|---) /.test(line) ? "grey" : DIFF_TONES[line.charAt(0)]}>
      {line}
    </span>
  );
  return (
    // biome-ignore lint/a11y/useSemanticElements: a fieldset is for the controls of a form
    <div className="scroll listing" role="group" aria-label={label} tabIndex={0}>
      <pre className={as}>{as === "diff" ? text.split(/(?<=\n)/).map(toned) : text}</pre>
    </div>
  );
}
