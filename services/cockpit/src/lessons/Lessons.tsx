import { keepPreviousData, useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { BookOpen, Check, Star, X } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { api, body, type Schemas } from "../api/client";
import { useChanges } from "../api/stream";
import { Page } from "../shell/Page";
import { Choice, Empty, Fact, Facts, Loaded, Notice, Problem, Quoting } from "../ui";
import { plural } from "../ui/format";
import { useParameter, useThrottled } from "../ui/hooks";
import { Status } from "../ui/Status";
import "./lessons.css";

type LessonCard = Schemas["LessonCard"];

const SHELVES = [
  ["queue", "To review"],
  ["canonical", "Promoted"],
  ["rejected", "Rejected"],
  ["all", "All"],
] as const;
const PAGE = 50;
const MAX_SHOWN = 950;
const MAX_WORDS_CHARS = 1000;
const MAX_REASON_CHARS = 2000;

export function Lessons() {
  const link = useChanges(["lessons"]);
  const queries = useQueryClient();
  const [words, setWords] = useParameter("words");
  const [asked, setShelf] = useParameter("shelf");
  const [limit, setLimit] = useState(PAGE);
  const [decided, setDecided] = useState<LessonCard | null>(null);
  const shelf = SHELVES.find(([name]) => name === asked)?.[0] ?? "queue";
  const query = { words: useThrottled(words, 200), shelf, limit };
  const found = useQuery({
    queryKey: ["lessons", query],
    queryFn: () => body(api.GET("/api/lessons", { params: { query } })),
    placeholderData: keepPreviousData,
  });

  function onDecided(card: LessonCard) {
    setDecided(card);
    void queries.invalidateQueries({ queryKey: ["lessons"] });
  }

  return (
    <>
      <Page title="Lessons" link={link} />
      {decided && (
        <Notice tone="green" icon={Check} role="status">
          {decided.lesson.status === "rejected" ? "Rejected" : "Promoted"}: {decided.lesson.title}
        </Notice>
      )}
      <div className="card">
        <search className="row toolbar">
          <input
            type="search"
            aria-label="Search lessons"
            placeholder="Search by whole words or id"
            maxLength={MAX_WORDS_CHARS}
            value={words}
            onChange={(event) => setWords(event.target.value)}
          />
          <Choice label="Shelf" options={SHELVES} value={shelf} onChange={setShelf} />
          <output className="muted">
            {found.data && `${found.data.more ? "the best " : ""}${plural(found.data.cards.length, "lesson")}`}
          </output>
        </search>
        <Loaded query={found}>
          {({ cards, more }) => (
            <div className="ruled">
              {cards.map((card) => (
                <Lesson key={card.id} card={card} onDecided={onDecided} />
              ))}
              {cards.length === 0 && (
                <Empty icon={BookOpen} title={query.words ? "No lesson here matches." : "There are no lessons here."}>
                  A run that finds a fault, mends it or gains speed leaves lessons when it ends.
                </Empty>
              )}
              {more && limit < MAX_SHOWN && (
                <div>
                  <button type="button" onClick={() => setLimit(limit + PAGE)}>
                    Show more
                  </button>
                </div>
              )}
            </div>
          )}
        </Loaded>
      </div>
    </>
  );
}

function Lesson({ card, onDecided }: { card: LessonCard; onDecided: (card: LessonCard) => void }) {
  const { id, lesson } = card;
  const [rejecting, setRejecting] = useState(false);
  const params = { path: { lesson: id } };
  const decide = useMutation({
    mutationFn: (rejection?: { reason: string }) =>
      body(
        rejection
          ? api.POST("/api/lessons/{lesson}/reject", { params, body: rejection })
          : api.POST("/api/lessons/{lesson}/promote", { params }),
      ),
    onSuccess: (after) => {
      setRejecting(false);
      onDecided(after);
    },
  });
  const { kind, ...settings } = lesson.action;
  return (
    <article className="stack lesson" aria-label={`Lesson ${id}`}>
      <header>
        <Status is={lesson.status} />
        <h2>{lesson.title}</h2>
        <div className="row">
          {lesson.status !== "canonical" && (
            <button type="button" onClick={() => decide.mutate(undefined)} disabled={decide.isPending}>
              <Star /> Promote
            </button>
          )}
          {lesson.status !== "rejected" && (
            <button type="button" aria-expanded={rejecting} onClick={() => setRejecting(!rejecting)}>
              <X /> Reject
            </button>
          )}
        </div>
      </header>
      {rejecting && (
        <form className="row" action={(form) => decide.mutate({ reason: String(form.get("reason")) })}>
          <input name="reason" aria-label="Reason" placeholder="Why it is wrong" maxLength={MAX_REASON_CHARS} />
          <button type="submit" className="primary" disabled={decide.isPending}>
            Reject it
          </button>
        </form>
      )}
      {decide.error && <Problem error={decide.error} />}
      <Facts>
        {lesson.reason && (
          <Fact name="Not recalled">
            <Quoting text={lesson.reason} />
          </Fact>
        )}
        <Fact name="When">
          <code>{[`on:${lesson.substrate}`, ...lesson.trigger].join(" and ")}</code>
        </Fact>
        <Fact name="Then">
          <code>
            {[kind, ...Object.entries(settings).flatMap(([name, is]) => (is ? `${name}=${is}` : []))].join(" ")}
          </code>
        </Fact>
        <Fact name="Filed as">
          {[`${lesson.layer} ${card.layer_name}`, lesson.framework, lesson.subject].join(" · ")} · <code>{id}</code>
        </Fact>
      </Facts>
      <details>
        <summary>
          Evidence: seen in {plural(lesson.support, "run")}
          {lesson.gain && `, gaining ${lesson.gain.toFixed(2)}×`}
        </summary>
        <ul className="stack">
          {lesson.evidence.map(({ run, event, facts, imported }) => (
            <li key={`${run} ${event}`}>
              {imported ? `Run ${run}, of another log` : <Link href={`/runs/${run}`}>Run {run}</Link>}{" "}
              <code className="muted">{event}</code>
              <div className="mono">{facts.join("  ")}</div>
            </li>
          ))}
        </ul>
      </details>
    </article>
  );
}
