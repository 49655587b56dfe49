import { Activity, BookOpen, Gauge, Moon, Server, Sun, SunMoon } from "lucide-react";
import { Component, type ReactNode, useLayoutEffect, useState, useSyncExternalStore } from "react";
import { Link, Route, Switch, useLocation } from "wouter";
import { onToken, token } from "../api/token";
import { FleetPage } from "../fleet/Fleet";
import { Lessons } from "../lessons/Lessons";
import mark from "../mark.svg";
import { Run } from "../run/Run";
import { NewRun } from "../runs/NewRun";
import { Runs } from "../runs/Runs";
import { TuningPage } from "../tuning/TuningPage";
import { Empty, Notice } from "../ui";
import { Door } from "./Door";
import { Page } from "./Page";
import "./shell.css";

const SECTIONS = [
  { title: "Runs", href: "/", icon: Activity, covers: /^\/(runs|new|$)/ },
  { title: "Tuning", href: "/tuning", icon: Gauge, covers: /^\/tuning/ },
  { title: "Lessons", href: "/lessons", icon: BookOpen, covers: /^\/lessons/ },
  { title: "Fleet", href: "/fleet", icon: Server, covers: /^\/fleet/ },
];

export function Shell() {
  const [path] = useLocation();
  const admitted = useSyncExternalStore(onToken, token);
  return (
    <>
      <a className="skip button" href="#main">
        Skip to the content
      </a>
      <header className="bar">
        <span className="brand">
          <img src={mark} alt="" width={18} height={18} />
          <span>Aegis</span>
        </span>
        <nav className="tabs" aria-label="Sections">
          {SECTIONS.map(({ title, href, icon: Icon, covers }) => (
            <Link key={href} href={href} aria-current={covers.test(path) ? "page" : undefined}>
              <Icon />
              {title}
            </Link>
          ))}
        </nav>
        <Theme />
      </header>
      <main id="main" className="stack" tabIndex={-1}>
        <Fuse at={path}>{admitted ? <Pages key={admitted} /> : <Door />}</Fuse>
      </main>
    </>
  );
}

const Pages = () => (
  <Switch>
    <Route path="/" component={Runs} />
    <Route path="/new" component={NewRun} />
    <Route path="/runs/:run/:tab?">{({ run, tab }) => <Run key={run} run={run} tab={tab ?? ""} />}</Route>
    <Route path="/tuning" component={TuningPage} />
    <Route path="/lessons" component={Lessons} />
    <Route path="/fleet" component={FleetPage} />
    <Route>
      <Page title="Not found" />
      <Empty title="The cockpit has no such page.">
        <Link href="/">See the runs</Link>
      </Empty>
    </Route>
  </Switch>
);

const THEMES = {
  system: { icon: SunMoon, next: "light" },
  light: { icon: Sun, next: "dark" },
  dark: { icon: Moon, next: "system" },
} as const;
const THEME_KEY = "aegis.theme";

function Theme() {
  const [theme, setTheme] = useState<keyof typeof THEMES>(() => {
    const kept = localStorage.getItem(THEME_KEY);
    return kept === "light" || kept === "dark" ? kept : "system";
  });
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem(THEME_KEY, theme);
  }, [theme]);
  const { icon: Icon, next } = THEMES[theme];
  const label = `Theme: ${theme}. Change to ${next}`;
  return (
    <button type="button" aria-label={label} title={label} onClick={() => setTheme(next)}>
      <Icon />
    </button>
  );
}

/** A view that cannot be drawn says so, and leaves the way to the others open. */
class Fuse extends Component<{ at: string; children: ReactNode }, { error: Error | null }> {
  override state: { error: Error | null } = { error: null };

  static getDerivedStateFromError = (error: Error) => ({ error });

  override componentDidUpdate(before: { at: string }) {
    if (this.state.error && before.at !== this.props.at) this.setState({ error: null });
  }

  override render() {
    if (this.state.error === null) return this.props.children;
    return (
      <Notice tone="red" role="alert">
        This view failed with {String(this.state.error)}. This is a fault in Aegis.
      </Notice>
    );
  }
}
