import { useVirtualizer } from "@tanstack/react-virtual";
import { type KeyboardEvent, type ReactNode, useEffect, useId, useRef } from "react";
import "./long-list.css";

const ROW_PX = 28;

interface Props {
  label: string;
  className: string;
  count: number;
  /** The row that the keyboard is on. It is kept in view. */
  chosen: number;
  onChoose: (index: number) => void;
  onOpen?: (index: number) => void;
  onScroll?: (first: number) => void;
  children: (index: number) => ReactNode;
}

/** Rows of one height, of which only those in view are drawn. It is one stop for Tab, and the arrow keys move in it. */
export function LongList({ label, className, count, chosen, onChoose, onOpen, onScroll, children }: Props) {
  const id = useId();
  const box = useRef<HTMLDivElement>(null);
  const list = useVirtualizer({
    count,
    getScrollElement: () => box.current,
    estimateSize: () => ROW_PX,
    overscan: 3,
    useFlushSync: false,
    onChange: ({ range }) => onScroll?.(range?.startIndex ?? 0),
  });
  const rows = list.getVirtualItems();

  useEffect(() => {
    const view = box.current as HTMLDivElement;
    const top = chosen * ROW_PX;
    view.scrollTop = Math.min(top, Math.max(view.scrollTop, top + ROW_PX - view.clientHeight));
  }, [chosen]);

  function onKeyDown(event: KeyboardEvent<HTMLDivElement>) {
    const page = Math.floor(event.currentTarget.clientHeight / ROW_PX);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: count, Home: -count }[event.key];
    if (event.key === "Enter") onOpen?.(chosen);
    if (step === undefined) return;
    event.preventDefault();
    onChoose(Math.max(0, Math.min(chosen + step, count - 1)));
  }

  return (
    <div
      ref={box}
      className={`long-list ${className}`}
      role="listbox"
      aria-label={label}
      aria-activedescendant={rows.some((row) => row.index === chosen) ? `${id}${chosen}` : undefined}
      tabIndex={0}
      onKeyDown={onKeyDown}
    >
      <div style={{ height: count * ROW_PX }}>
        {rows.map(({ index, start }) => (
          // biome-ignore lint/a11y: the list has the focus and the keys, and names its active row
          <div
            key={index % rows.length} // so that a row that leaves lends its elements to one that enters
            id={`${id}${index}`}
            role="option"
            aria-selected={index === chosen}
            aria-posinset={index + 1}
            aria-setsize={count}
            style={{ top: start, height: ROW_PX }}
            onClick={() => (onOpen ?? onChoose)(index)}
          >
            {children(index)}
          </div>
        ))}
      </div>
    </div>
  );
}
