-- A broker of an older release that finds its lease gone exits.
DELETE FROM belfry.lease;
-- A broker has applied the removals up to `applied`, except for these, whose checks are under way.
ALTER TABLE belfry.lease ADD COLUMN unfinished bigint[] NOT NULL DEFAULT '{}';

-- Removals are numbered by the clock, so that a database which has gone back in time gives no
-- number out twice. Each names the one before it, which shows a reader that none is missing.
DELETE FROM belfry.removals;
ALTER TABLE belfry.removals ADD COLUMN previous bigint NOT NULL;
ALTER TABLE belfry.last_removal ADD COLUMN previous bigint NOT NULL DEFAULT 0;

-- Under a publication FOR ALL TABLES, a table can be changed only if it has a replica identity, and
-- PostgreSQL 18 allows no generated column in that.
ALTER TABLE belfry.last_removal
  ADD COLUMN only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row);
ALTER TABLE belfry.limits ADD COLUMN only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row);
ALTER TABLE belfry.topic_forms ADD PRIMARY KEY (pattern);
ALTER TABLE belfry.outbox ALTER COLUMN notifies DROP EXPRESSION;
ALTER TABLE belfry.outbox ALTER COLUMN notifies SET DEFAULT false;

CREATE OR REPLACE FUNCTION belfry.notify(user_id text, kind text, payload jsonb DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  written text := coalesce(payload::text, '{}');
BEGIN
  PERFORM belfry.check_user(user_id);
  PERFORM belfry.check_message('kind', kind, 'payload', written);
  INSERT INTO belfry.outbox (action, notifies, user_id, name, body)
  VALUES ('notify', true, user_id, kind, written);
END $$;

-- For EraseUser.
CREATE INDEX resources_by_owner ON belfry.resources (owner) WHERE owner IS NOT NULL;
CREATE INDEX grants_by_granter ON belfry.grants (granter) WHERE granter IS NOT NULL;

-- The latest iat among a user's tokens that were accepted while it was still in the future, which
-- happens when the issuer's clock is fast. A row matters only until that time has come.
CREATE TABLE belfry.postdated_tokens (
  user_id text COLLATE "C" PRIMARY KEY,
  issued_at timestamptz NOT NULL
);
CREATE INDEX postdated_tokens_by_age ON belfry.postdated_tokens (issued_at);
-- The user's tokens are refused up to this iat too, even if it is later than cut_off_at.
ALTER TABLE belfry.cut_offs ADD COLUMN last_token_at timestamptz;
