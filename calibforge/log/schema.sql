-- `events` and `blobs` are the truth. The other tables are sums that triggers keep in the same transaction.
CREATE TABLE run (id TEXT NOT NULL);
INSERT INTO run VALUES (lower(hex(randomblob(6))));

CREATE TABLE events (
    seq INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    kind TEXT NOT NULL,
    candidate TEXT,
    attempt INTEGER,
    body TEXT NOT NULL
);
CREATE INDEX events_by_candidate ON events (candidate, kind, attempt);
CREATE INDEX events_by_kind ON events (kind);

CREATE TABLE blobs (digest TEXT PRIMARY KEY, data BLOB NOT NULL);

CREATE TABLE spend (
    day TEXT NOT NULL,
    candidate TEXT NOT NULL,
    role TEXT NOT NULL,
    model TEXT NOT NULL,
    calls INTEGER NOT NULL,
    prompt_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    completion_tokens INTEGER NOT NULL,
    usd REAL NOT NULL,
    last_at REAL NOT NULL,
    PRIMARY KEY (candidate, day, role, model)
) WITHOUT ROWID;

CREATE TRIGGER on_spent AFTER INSERT ON events WHEN new.kind = 'spent' BEGIN
    INSERT INTO spend VALUES (
        date(new.at, 'unixepoch'), coalesce(new.candidate, ''),
        json_extract(new.body, '$.role'), json_extract(new.body, '$.model'), 1,
        json_extract(new.body, '$.usage.prompt_tokens'), json_extract(new.body, '$.usage.cached_tokens'),
        json_extract(new.body, '$.usage.completion_tokens'), json_extract(new.body, '$.usage.usd'), new.at
    ) ON CONFLICT (candidate, day, role, model) DO UPDATE SET
        calls = calls + 1,
        prompt_tokens = prompt_tokens + excluded.prompt_tokens,
        cached_tokens = cached_tokens + excluded.cached_tokens,
        completion_tokens = completion_tokens + excluded.completion_tokens,
        usd = usd + excluded.usd,
        last_at = excluded.last_at;
END;

CREATE TABLE candidates (
    id TEXT PRIMARY KEY,
    opened_seq INTEGER NOT NULL,
    opened_at REAL NOT NULL,
    clue TEXT NOT NULL,
    domain TEXT,
    status TEXT NOT NULL DEFAULT 'open',
    finished INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0,
    rounds INTEGER NOT NULL DEFAULT 0,
    validated INTEGER NOT NULL DEFAULT 0,
    draft_seq INTEGER,
    decided_at REAL,
    reason TEXT
);

CREATE TABLE waiting_clues (candidate TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE rounds (
    candidate TEXT NOT NULL,
    round INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    PRIMARY KEY (candidate, round)
) WITHOUT ROWID;

CREATE TRIGGER on_queued AFTER INSERT ON events WHEN new.kind = 'clue_queued' BEGIN
    INSERT OR IGNORE INTO waiting_clues SELECT new.candidate
    WHERE NOT EXISTS (SELECT 1 FROM candidates WHERE id = new.candidate);
END;
CREATE TRIGGER on_opened AFTER INSERT ON events WHEN new.kind = 'candidate_opened' BEGIN
    INSERT INTO candidates (id, opened_seq, opened_at, clue, domain) VALUES (
        new.candidate, new.seq, new.at, json_extract(new.body, '$.clue.text'), json_extract(new.body, '$.clue.domain')
    );
    DELETE FROM waiting_clues WHERE candidate = new.candidate;
END;
CREATE TRIGGER on_drafted AFTER INSERT ON events WHEN new.kind = 'drafted' BEGIN
    UPDATE candidates SET
        revision = json_extract(new.body, '$.revision'),
        domain = coalesce(json_extract(new.body, '$.domain'), domain),
        draft_seq = new.seq
    WHERE id = new.candidate;
END;
CREATE TRIGGER on_validated AFTER INSERT ON events WHEN new.kind = 'validated' BEGIN
    UPDATE candidates SET validated = 1 WHERE id = new.candidate AND NOT EXISTS (
        SELECT 1 FROM json_each(new.body, '$.validation.findings') WHERE json_extract(value, '$.severity') = 'error'
    );
END;
CREATE TRIGGER on_round AFTER INSERT ON events WHEN new.kind = 'round_decided' BEGIN
    UPDATE candidates SET rounds = json_extract(new.body, '$.round') WHERE id = new.candidate;
    INSERT OR REPLACE INTO rounds VALUES (
        new.candidate, json_extract(new.body, '$.round'), json_extract(new.body, '$.outcome')
    );
END;
CREATE TRIGGER on_decided AFTER INSERT ON events WHEN new.kind IN ('retained', 'discarded') BEGIN
    UPDATE candidates SET
        status = new.kind,
        finished = new.kind = 'discarded',
        decided_at = new.at,
        reason = json_extract(new.body, '$.reason')
    WHERE id = new.candidate;
END;
CREATE TRIGGER on_distilled AFTER INSERT ON events WHEN new.kind = 'distilled' BEGIN
    UPDATE candidates SET finished = 1 WHERE id = new.candidate;
END;

CREATE TABLE rollouts (
    role TEXT NOT NULL,
    model TEXT NOT NULL,
    outcome TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (role, model, outcome)
) WITHOUT ROWID;

-- Each solver's first attempt in a candidate's first round: the only rollouts that no earlier result selects.
CREATE TABLE first_attempts (
    candidate TEXT NOT NULL,
    model TEXT NOT NULL,
    passed INTEGER NOT NULL,
    PRIMARY KEY (candidate, model)
) WITHOUT ROWID;

CREATE TRIGGER on_rollout AFTER INSERT ON events WHEN new.kind = 'rollout_finished' BEGIN
    INSERT INTO rollouts VALUES (
        json_extract(new.body, '$.role'), json_extract(new.body, '$.model'),
        json_extract(new.body, '$.verdict.outcome'), 1
    ) ON CONFLICT (role, model, outcome) DO UPDATE SET count = count + 1;
    INSERT OR REPLACE INTO first_attempts
    SELECT id, json_extract(new.body, '$.model'), json_extract(new.body, '$.verdict.outcome') = 'pass'
    FROM candidates WHERE id = new.candidate AND rounds = 0
        AND json_extract(new.body, '$.role') = 'solver' AND json_extract(new.body, '$.sample') = 0;
END;

-- `model` is '' for a job that uses none.
CREATE TABLE faults (
    model TEXT NOT NULL,
    source TEXT NOT NULL,
    count INTEGER NOT NULL,
    last_at REAL NOT NULL,
    last_cause TEXT NOT NULL,
    PRIMARY KEY (model, source)
) WITHOUT ROWID;

CREATE TRIGGER on_fault AFTER INSERT ON events WHEN new.kind = 'job_faulted' BEGIN
    INSERT INTO faults VALUES (
        coalesce((
            SELECT json_extract(body, '$.model') FROM events WHERE seq = new.attempt AND kind = 'job_started'
        ), ''),
        json_extract(new.body, '$.source'), 1, new.at, json_extract(new.body, '$.cause')
    ) ON CONFLICT (model, source) DO UPDATE SET
        count = count + 1, last_at = excluded.last_at, last_cause = excluded.last_cause;
END;
