import { KeyRound } from "lucide-react";
import { setToken, TOKEN_PATTERN } from "../api/token";
import { Empty } from "../ui";
import { Page } from "./Page";

export function Door() {
  return (
    <>
      <Page title="Locked" />
      <div className="card">
        <Empty icon={KeyRound} title="This browser has no token that the cockpit accepts.">
          <p>
            Starting a run executes code. Open the link that <code>aegis ui</code> printed, or give the gateway's{" "}
            <code>AEGIS_TOKEN</code>.
          </p>
          <form className="row" action={(form) => setToken(String(form.get("token")))}>
            <input
              name="token"
              type="password"
              aria-label="Token"
              autoComplete="off"
              pattern={TOKEN_PATTERN}
              title="16 to 1,024 printable ASCII characters, with no spaces"
              required
            />
            <button type="submit" className="primary">
              Unlock
            </button>
          </form>
        </Empty>
      </div>
    </>
  );
}
