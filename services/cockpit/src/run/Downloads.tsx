import { useMutation } from "@tanstack/react-query";
import { Download } from "lucide-react";
import { api, body, type Schemas } from "../api/client";
import { Problem } from "../ui";

const KEEP_MS = 60_000;

/** A plain link could not carry the token. */
export function DownloadButton({ run, name, text = name }: { run: string; name: string; text?: string }) {
  const save = useMutation({
    mutationFn: () =>
      body(api.GET("/api/runs/{run}/files/{name}", { params: { path: { run, name } }, parseAs: "blob" })),
    onSuccess: (blob) => {
      const href = URL.createObjectURL(blob);
      Object.assign(document.createElement("a"), { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), KEEP_MS);
    },
  });
  return (
    <>
      <button type="button" title={`Download ${name}`} onClick={() => save.mutate()}>
        <Download /> {text}
      </button>
      {save.error && <Problem error={save.error} />}
    </>
  );
}

/** The three that most people come for. Trust has them all. */
export function Downloads({ run, overview: { files, findings } }: { run: string; overview: Schemas["Overview"] }) {
  const reproducers = files.slice(0, findings.length);
  const named = [
    ["fix.patch", "Patch"],
    ...reproducers.map((name, index) => [name, reproducers.length > 1 ? `Reproducer ${index + 1}` : "Reproducer"]),
    ["attestation.json", "Attestation"],
  ];
  return named.map(
    ([name = "", text]) => files.includes(name) && <DownloadButton key={name} run={run} name={name} text={text} />,
  );
}
