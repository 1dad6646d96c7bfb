-- A user's row is locked by whatever adds to their notifications or changes their unread ones. That
-- keeps the count exact, and gives out times that are unique and in the order of the commits.
CREATE TABLE belfry.inboxes (
  user_id text COLLATE "C" PRIMARY KEY,
  unread bigint NOT NULL,
  last_created_at timestamptz NOT NULL
) WITH (fillfactor = 50);

-- The id holds created_at, so it needs no index. The payload is JSON, kept as it was written.
CREATE TABLE belfry.notifications (
  id uuid NOT NULL,
  created_at timestamptz NOT NULL,
  read_at timestamptz,
  user_id text COLLATE "C" NOT NULL,
  kind text NOT NULL,
  payload text NOT NULL,
  PRIMARY KEY (user_id, created_at)
);
CREATE INDEX notifications_unread ON belfry.notifications (user_id, created_at)
  WHERE read_at IS NULL;
CREATE INDEX notifications_read ON belfry.notifications (read_at) WHERE read_at IS NOT NULL;

CREATE TABLE belfry.idempotency_keys (
  user_id text COLLATE "C",
  key text COLLATE "C",
  used_at timestamptz NOT NULL,
  PRIMARY KEY (user_id, key)
);
CREATE INDEX idempotency_keys_by_age ON belfry.idempotency_keys (used_at);

CREATE TABLE belfry.jobs (
  name text PRIMARY KEY,
  finished_at timestamptz NOT NULL
);
