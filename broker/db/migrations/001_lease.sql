-- The one broker that serves this database.
CREATE TABLE belfry.lease (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  holder uuid NOT NULL,
  holder_name text NOT NULL,
  expires_at timestamptz NOT NULL
);
