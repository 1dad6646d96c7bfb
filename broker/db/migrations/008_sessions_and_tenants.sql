-- A cut-off's scope says which of the user's credentials it ends:
--   ''            all from before cut_off_at;
--   'session:ID'  those of that session, whenever they were issued;
--   'session:'    those from before cut_off_at that have no session;
--   'tenant:ID'   none, but those from before cut_off_at no longer count for that tenant.
ALTER TABLE belfry.cut_offs
  ADD COLUMN scope text COLLATE "C" NOT NULL DEFAULT '',
  DROP CONSTRAINT cut_offs_pkey,
  ADD PRIMARY KEY (user_id, scope);
-- After 30 days a session's row is folded into its user's.
CREATE INDEX cut_offs_of_sessions_by_age ON belfry.cut_offs (cut_off_at)
  WHERE scope LIKE 'session:%';
