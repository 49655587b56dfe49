/** The part of a new run's form that gives its files: an example, pasted text, or an upload. */

import { useState } from "react";
import { Refusal, type Schemas } from "../api/client";
import { Card, Choice, Field } from "../ui";
import { count } from "../ui/format";
import { Listing } from "../ui/Listing";

type Menu = Schemas["Menu"];

const ORIGINS = [
  ["example", "Example"],
  ["paste", "Paste"],
  ["upload", "Upload"],
] as const;
const FIRST_EXAMPLE = "scale_shift.py";
const mebibytes = (bytes: number) => `${bytes / 2 ** 20} MiB`;

export function Target({ menu }: { menu: Menu }) {
  const [origin, setOrigin] = useState<(typeof ORIGINS)[number][0]>("example");
  const parts = { example: <Examples menu={menu} />, paste: <Paste />, upload: <Upload menu={menu} /> };
  return (
    <Card title="Target" aside={<Choice label="Source" options={ORIGINS} value={origin} onChange={setOrigin} />}>
      {ORIGINS.map(([each]) => (
        // Those that are not chosen keep what was typed, and send nothing.
        <fieldset key={each} hidden={each !== origin} disabled={each !== origin}>
          <div className="stack">{parts[each]}</div>
        </fieldset>
      ))}
    </Card>
  );
}

function Examples({ menu }: { menu: Menu }) {
  const [name, setName] = useState(FIRST_EXAMPLE);
  const text = menu.examples.find((example) => example.name === name)?.text ?? "";
  return (
    <>
      <div className="order-examples">
        {menu.examples.map((example) => (
          <label key={example.name}>
            <input
              type="radio"
              name="target"
              value={example.name}
              checked={example.name === name}
              onChange={() => setName(example.name)}
            />
            <span>
              <strong>{example.name}</strong> <span className="muted">{example.about}</span>
            </span>
          </label>
        ))}
      </div>
      <input type="hidden" name="text" value={text} />
      <Listing label={name} text={text} />
    </>
  );
}

const Paste = () => (
  <>
    <Field name="File name">
      <input name="target" defaultValue="target.py" spellCheck={false} required />
    </Field>
    <Field name="Python source">
      <textarea name="text" placeholder="DOMAIN, inputs, reference and candidate" spellCheck={false} required />
    </Field>
  </>
);

function Upload({ menu }: { menu: Menu }) {
  const [names, setNames] = useState<string[]>([]);
  return (
    <>
      <Field name="The target, and any modules beside it that it imports">
        <input
          name="files"
          type="file"
          multiple
          required
          onChange={(event) => setNames(Array.from(event.target.files ?? [], (file) => file.name))}
        />
      </Field>
      <p className="muted">
        Up to {count(menu.max_files)} files, of {mebibytes(menu.max_file_bytes)} each and{" "}
        {mebibytes(menu.max_total_bytes)} in all.
      </p>
      {names.length > 1 && (
        <Field name="Which is the target">
          <select name="target">
            {names.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </Field>
      )}
    </>
  );
}

/** The form's files, byte for byte. One that is too large is refused before it is read. */
export async function encode(form: FormData, menu: Menu): Promise<Pick<Schemas["Order"], "target" | "files">> {
  const uploaded = form.getAll("files") as File[];
  const target = String(form.get("target") ?? uploaded[0]?.name).trim();
  const files = uploaded.length ? uploaded : [new File([String(form.get("text"))], target)];
  const large = files.find((file) => file.size > menu.max_file_bytes);
  if (large) throw new Refusal(`${large.name} is over ${mebibytes(menu.max_file_bytes)}, the limit for a file.`, 413);
  if (files.reduce((total, file) => total + file.size, 0) > menu.max_total_bytes)
    throw new Refusal(`The files total over the limit of ${mebibytes(menu.max_total_bytes)}.`, 413);
  return { target, files: Object.fromEntries(await Promise.all(files.map(async (f) => [f.name, await base64(f)]))) };
}

async function base64(file: File): Promise<string> {
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Refusal(`${file.name} cannot be read. If it has changed, choose it again.`, 400);
  });
  return btoa(Array.from(new Uint8Array(bytes), (byte) => String.fromCharCode(byte)).join(""));
}
