import { useMutation, useQuery } from "@tanstack/react-query";
import { Play } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { api, body, type Schemas } from "../api/client";
import { Page } from "../shell/Page";
import { Card, Choice, Field, Loaded, Problem } from "../ui";
import { useParameter } from "../ui/hooks";
import { encode, Target } from "./Target";

type Order = Schemas["Order"];

const MODES: Record<Order["mode"], string> = {
  check: "Finds and reproduces defects.",
  heal: "Checks, patches, verifies the patch and signs it.",
  tune: "Searches for a faster variant of a correct kernel. Timing takes a GPU.",
};

export function NewRun() {
  const menu = useQuery({ queryKey: ["menu"], queryFn: () => body(api.GET("/api/menu")) });
  return (
    <>
      <Page title="New run" />
      <Loaded query={menu}>{(loaded) => <Form menu={loaded} />}</Loaded>
    </>
  );
}

function Form({ menu }: { menu: Schemas["Menu"] }) {
  const [, navigate] = useLocation();
  const [asked] = useParameter("mode");
  const [mode, setMode] = useState<Order["mode"]>(asked === "tune" ? asked : "heal");
  const start = useMutation({
    mutationFn: async (form: FormData) => {
      const text = (name: string) => String(form.get(name) ?? "").trim() || null;
      const number = (name: string) => (text(name) === null ? null : Number(text(name)));
      const order: Order = {
        ...(await encode(form, menu)),
        mode,
        device: text("device") as Order["device"],
        arch: text("arch"),
        seed: number("seed") ?? 0,
        budget_seconds: number("budget"),
        trials: number("trials"),
        repository: text("repository"),
        dry_run: form.has("dry_run"),
      };
      return body(api.POST("/api/runs", { body: order }));
    },
    onSuccess: (run) => navigate(`/runs/${run}`),
  });
  return (
    <form
      className="order"
      onSubmit={(event) => {
        event.preventDefault();
        start.mutate(new FormData(event.currentTarget));
      }}
    >
      <Target menu={menu} />
      <Card title="Run">
        <Choice
          label="Mode"
          options={(["check", "heal", "tune"] as const).map((each) => [each, each])}
          value={mode}
          onChange={setMode}
        />
        <p className="muted">{MODES[mode]}</p>
        <div className="columns fields">
          <Field name="Device">
            <select name="device">
              <option value="auto">best at hand</option>
              <option value="cpu">CPU</option>
              <option value="cuda">GPU</option>
            </select>
          </Field>
          <Field name="Architecture">
            <select name="arch">
              <option value="">default</option>
              {Object.entries(menu.gpus).map(([arch, name]) => (
                <option key={arch} value={arch}>{`${name} (${arch})`}</option>
              ))}
            </select>
          </Field>
          <Field name="Budget, seconds">
            <input name="budget" type="number" min={0} step="any" placeholder={String(menu.budget_seconds[mode])} />
          </Field>
          <Field name="Seed">
            <input name="seed" type="number" min={0} max={Number.MAX_SAFE_INTEGER} placeholder="0" />
          </Field>
          {mode === "tune" && (
            <Field name="Trials">
              <input name="trials" type="number" min={1} placeholder={String(menu.trials)} />
            </Field>
          )}
        </div>
        {mode !== "check" && (
          <>
            <Field name="Pull request, if any">
              <input name="repository" placeholder="OWNER/REPO" spellCheck={false} />
            </Field>
            <label className="row">
              <input name="dry_run" type="checkbox" /> Only draft it
            </label>
          </>
        )}
        {start.error && <Problem error={start.error} />}
        <button type="submit" className="primary" disabled={start.isPending}>
          <Play /> Start
        </button>
      </Card>
    </form>
  );
}
