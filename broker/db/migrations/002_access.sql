-- Ids compare as bytes, which is fast and survives any upgrade of the server's locales.

CREATE TABLE belfry.resources (
  resource text COLLATE "C" PRIMARY KEY,
  parent text COLLATE "C" REFERENCES belfry.resources ON DELETE CASCADE,
  owner text COLLATE "C",
  name text,
  path text,
  navigate_folder_id text,
  -- It has had a grant. Most never do, and a check then need not look for any.
  shared boolean NOT NULL DEFAULT false
);
CREATE INDEX resources_by_parent ON belfry.resources (parent);

-- A subject is user:ID, group:ID or token:ID.
CREATE TABLE belfry.grants (
  resource text COLLATE "C" REFERENCES belfry.resources ON DELETE CASCADE,
  subject text COLLATE "C",
  role text NOT NULL,
  can_write boolean NOT NULL,
  granter text COLLATE "C",
  expires_at timestamptz,
  PRIMARY KEY (resource, subject)
);
CREATE INDEX grants_by_subject ON belfry.grants (subject);

-- Both columns are subjects, so that they join with each other and with grants.
CREATE TABLE belfry.members (
  member text COLLATE "C",
  member_of text COLLATE "C",
  PRIMARY KEY (member, member_of)
);
CREATE INDEX members_by_group ON belfry.members (member_of, member);

-- A user's tickets and tokens from before this moment are refused.
CREATE TABLE belfry.cut_offs (
  user_id text COLLATE "C" PRIMARY KEY,
  cut_off_at timestamptz NOT NULL
);

-- Sockets that a backend has been told are closed, and that a gateway might yet try to bring back.
CREATE TABLE belfry.closed_connections (
  connection text COLLATE "C" PRIMARY KEY,
  removed boolean NOT NULL,  -- By Disconnect.
  closed_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX closed_connections_by_age ON belfry.closed_connections (closed_at);
