import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Activity, Plus, SearchX } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { api, body, type Schemas } from "../api/client";
import { useChanges } from "../api/stream";
import { Page } from "../shell/Page";
import { Empty, Loaded } from "../ui";
import { plural, splitPath, timestamp } from "../ui/format";
import { useParameter, useThrottled } from "../ui/hooks";
import { LongList } from "../ui/LongList";
import { Status } from "../ui/Status";
import "./runs.css";

const MODES = ["check", "heal", "tune", "fleet", "lessons"] as const;
const VERDICTS = ["unfinished", "clean", "defective", "healed", "tuned", "inconclusive"] as const;
const MAX_WORDS_CHARS = 200;
// The rows in view and this many on either side are fetched together, so that they are of one moment.
const STRIDE = 100;

export function Runs() {
  const link = useChanges(["runs"]);
  const [words, setWords] = useParameter("words");
  const [mode, setMode] = useParameter("mode");
  const [verdict, setVerdict] = useParameter("verdict");
  const filter = {
    words: useThrottled(words, 150),
    mode: MODES.find((each) => each === mode),
    verdict: VERDICTS.find((each) => each === verdict),
  };
  const filterKey = JSON.stringify(filter);
  const [scrolled, setScrolled] = useState({ filterKey, stride: 0 });
  const stride = scrolled.filterKey === filterKey ? scrolled.stride : 0;
  const query = { ...filter, offset: Math.max(0, useThrottled(stride, 60) - 1) * STRIDE, limit: 3 * STRIDE };
  const listed = useQuery({
    queryKey: ["runs", query],
    queryFn: () => body(api.GET("/api/runs", { params: { query } })),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });

  function onScroll(first: number) {
    const next = Math.floor(first / STRIDE);
    if (next !== stride) setScrolled({ filterKey, stride: next });
  }

  function content(list: Schemas["RunList"]) {
    if (list.total > 0) return <Rows key={filterKey} list={list} onScroll={onScroll} />;
    return filter.words || filter.mode || filter.verdict ? <Empty icon={SearchX} title="No run matches." /> : <First />;
  }

  const start = (
    <Link className="button primary" href="/new">
      <Plus /> New run
    </Link>
  );
  return (
    <>
      <Page title="Runs" link={link} actions={start} />
      <div className="card runs">
        <search className="row toolbar">
          <input
            type="search"
            aria-label="Search runs"
            placeholder="Search by target or id"
            maxLength={MAX_WORDS_CHARS}
            value={words}
            onChange={(event) => setWords(event.target.value)}
          />
          <Filter name="kind" options={MODES} value={filter.mode} onChange={setMode} />
          <Filter name="verdict" options={VERDICTS} value={filter.verdict} onChange={setVerdict} />
          <output className="muted">{listed.data && plural(listed.data.total, "run")}</output>
        </search>
        <Loaded query={listed}>{content}</Loaded>
      </div>
    </>
  );
}

function Filter(props: { name: string; options: readonly string[]; value?: string; onChange: (to: string) => void }) {
  return (
    <select aria-label={props.name} value={props.value ?? ""} onChange={(event) => props.onChange(event.target.value)}>
      <option value="">any {props.name}</option>
      {props.options.map((option) => (
        <option key={option}>{option}</option>
      ))}
    </select>
  );
}

function Rows({ list, onScroll }: { list: Schemas["RunList"]; onScroll: (first: number) => void }) {
  const [chosen, setChosen] = useState(0);
  const [, navigate] = useLocation();
  const rowAt = (index: number) => list.rows[index - list.offset];

  function open(index: number) {
    const row = rowAt(index);
    if (row) navigate(`/runs/${row.run}`);
  }

  return (
    <>
      <div className="long-list-head" aria-hidden>
        <div className="cells label">
          <span>Verdict</span>
          <span className="wide-only">Kind</span>
          <span>Target</span>
          <span className="wide-only">Run</span>
          <span className="wide-only">Started</span>
        </div>
      </div>
      <LongList
        label="Runs, newest first"
        className="runs-list"
        count={list.total}
        chosen={chosen}
        onChoose={setChosen}
        onOpen={open}
        onScroll={onScroll}
      >
        {(index) => <Row row={rowAt(index)} />}
      </LongList>
    </>
  );
}

function Row({ row }: { row?: Schemas["RunRow"] }) {
  if (!row) return <div className="cells muted">…</div>;
  const [folder, name] = ["fleet", "lessons"].includes(row.mode) ? ["", row.target] : splitPath(row.target);
  return (
    <div className="cells">
      <span>
        <Status is={row.verdict ?? "unfinished"} />
      </span>
      <span className="wide-only">{row.mode}</span>
      <span title={row.target}>
        <strong>{name}</strong> <span className="muted">{folder}</span>
      </span>
      <code className="wide-only muted">{row.run}</code>
      <time className="wide-only muted mono">{timestamp(row.at)}</time>
    </div>
  );
}

const First = () => (
  <Empty icon={Activity} title="No runs yet.">
    <p>Start with an example. Aegis finds the input that breaks it, patches it and signs the patch.</p>
    <Link className="button primary" href="/new">
      Heal an example
    </Link>
    <p>
      Runs from a terminal, such as <code>aegis heal TARGET</code>, appear here as they go.
    </p>
  </Empty>
);
