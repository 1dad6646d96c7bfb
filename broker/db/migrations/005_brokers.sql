-- Joined brokers each hold a lease. They may share the database if their terms are the same, and a
-- broker that works alone has none.
ALTER TABLE belfry.lease
  DROP COLUMN only_row,
  ADD PRIMARY KEY (holder),
  ADD COLUMN terms text,
  ADD COLUMN held_since timestamptz NOT NULL DEFAULT now(),  -- Without a break.
  ADD COLUMN apart boolean NOT NULL DEFAULT false,           -- It has no NATS.
  ADD COLUMN applied bigint NOT NULL DEFAULT 0;              -- Its place in belfry.removals.

-- What has taken access away, until every broker has applied it.
CREATE TABLE belfry.removals (
  number bigint PRIMARY KEY,
  origin uuid NOT NULL,
  removal text NOT NULL
);

-- A writer locks this row until it commits, so numbers are in the order of the commits.
CREATE TABLE belfry.last_removal (number bigint NOT NULL);
INSERT INTO belfry.last_removal VALUES (0);

-- The DPoP proofs that have been used lately.
CREATE TABLE belfry.proofs (
  digest text COLLATE "C" PRIMARY KEY,
  used_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX proofs_by_age ON belfry.proofs (used_at);
